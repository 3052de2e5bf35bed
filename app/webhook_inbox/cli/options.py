"""Options that several commands share."""

import functools
import getpass
from collections.abc import Callable
from dataclasses import fields
from datetime import datetime
from enum import StrEnum
from typing import Any

import click
from click.decorators import pass_meta_key

from webhook_inbox.operations.selection import ForwardSelection, Selection, parse_moment
from webhook_inbox.storage.tables import ForwardStatus, Status
from webhook_inbox.text.documents import Malformed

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
    return _filters(command, Selection, Status, "Received")


def forward_options(command: Callable[..., None]) -> Callable[..., None]:
    """As `selection_options`, for a command that is about forwards."""
    command = _filters(command, ForwardSelection, ForwardStatus, "Queued")
    return click.option("--destination", help="The name of a handler with `forward` or `after_commit`.")(
        command
    )


def _filters(
    command: Callable[..., None], kind: type[Selection], statuses: type[StrEnum], arrived: str
) -> Callable[..., None]:
    @source_option
    @click.option("--status", type=click.Choice([status.value for status in statuses]))
    @click.option("--cause", help="A reason for quarantine, or an error up to its first colon.")
    @click.option("--type", "event_type", help="An event type; * is a wildcard.")
    @click.option("--resource", "resource_id", help="A resource ID.")
    @click.option(
        "--since", callback=_time, help=f"{arrived} from this time (UTC unless it says), or age: 15m, 2h, 7d."
    )
    @click.option("--until", callback=_time, help=f"{arrived} before this time or age.")
    @functools.wraps(command)
    def with_selection(*arguments: Any, **options: Any) -> None:
        # An event's ID is an argument, which the command checks.
        names = {field.name for field in fields(kind)} - {"event_id"}
        command(*arguments, selection=kind(**{name: options.pop(name, None) for name in names}), **options)

    return with_selection


def operator() -> str:
    try:
        return f"cli:{getpass.getuser()}"
    except (KeyError, OSError):
        # A container may run under a user ID that has no name.
        return "cli"
