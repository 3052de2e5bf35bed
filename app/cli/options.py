"""Options that several commands share."""

import functools
import getpass
from collections.abc import Callable
from datetime import datetime
from typing import Any

import click
from click.decorators import pass_meta_key

from app.operate.selection import Selection, parse_moment
from app.storage.tables import Status
from app.text.documents import Malformed

pass_inbox = pass_meta_key("inbox")
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON instead of a table.")
source_option = click.option("--source", help="Only this source.")
reveal_option = click.option("--reveal", is_flag=True, help="Don't redact credentials in payloads.")
text_option = click.option("--text", help="Only events whose redacted payload has this text.")


def _time(_context: click.Context, _parameter: click.Parameter, text: str | None) -> datetime | None:
    try:
        return parse_moment(text)
    except Malformed as error:
        raise click.BadParameter(str(error)) from None


def selection_options(command: Callable[..., None]) -> Callable[..., None]:
    """Gives the command one `selection` for all the filters."""
    for decorate in (
        receipt_options,
        click.option("--status", type=click.Choice([status.value for status in Status])),
        click.option("--cause", help="A reason for quarantine, or an error up to its first colon."),
    ):
        command = decorate(command)
    return command


def receipt_options(command: Callable[..., None]) -> Callable[..., None]:
    """The filters on what was received, leaving out those on how processing went."""

    @source_option
    @click.option("--type", "event_type", help="An event type; * is a wildcard.")
    @click.option("--resource", "resource_id", help="A resource ID.")
    @click.option(
        "--since", callback=_time, help="Received from this time (UTC unless it says), or age: 15m, 2h, 7d."
    )
    @click.option("--until", callback=_time, help="Received before this time or age.")
    @functools.wraps(command)
    def with_selection(*arguments: Any, **options: Any) -> None:
        names = ("source", "status", "event_type", "resource_id", "since", "until", "cause")
        command(
            *arguments, selection=Selection(**{name: options.pop(name, None) for name in names}), **options
        )

    return with_selection


def operator() -> str:
    try:
        return f"cli:{getpass.getuser()}"
    except (KeyError, OSError):
        # A container may run under a user ID that has no name.
        return "cli"
