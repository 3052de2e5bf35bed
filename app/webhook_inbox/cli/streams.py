"""tail and export."""

from contextlib import suppress

import click

from webhook_inbox.cli import output
from webhook_inbox.cli.options import pass_inbox, reveal_option, selection_options, text_option
from webhook_inbox.cli.reading import LIST_COLUMNS
from webhook_inbox.inbox import Inbox
from webhook_inbox.operations import events, listing
from webhook_inbox.operations.events import Record
from webhook_inbox.operations.selection import Selection
from webhook_inbox.text.documents import dump_json


@click.command()
@selection_options
@click.option(
    "--lines", "-n", type=click.IntRange(0, 10_000), default=10, show_default=True, help="Earlier events."
)
@click.option("--json", "as_json", is_flag=True, help="Print JSON Lines, with payloads.")
@reveal_option
@pass_inbox
def tail(inbox: Inbox, selection: Selection, lines: int, as_json: bool, reveal: bool) -> None:
    """Print events as they arrive, until Ctrl-C."""
    table = output.Table(LIST_COLUMNS)
    with suppress(KeyboardInterrupt):
        for page in listing.follow(inbox, selection, lines):
            if as_json:
                _print_lines(inbox, page, reveal)
            elif page:
                table.print(page)


@click.command()
@selection_options
@text_option
@reveal_option
@pass_inbox
def export(inbox: Inbox, selection: Selection, text: str | None, reveal: bool) -> None:
    """Write events as JSON Lines, oldest first, with their payloads and attempts."""
    for page in listing.every(inbox, selection, text, oldest_first=True):
        _print_lines(inbox, page, reveal)


def _print_lines(inbox: Inbox, page: list[Record], reveal: bool) -> None:
    for event in events.in_full(inbox, page, reveal=reveal):
        click.echo(dump_json(event))


COMMANDS = (tail, export)
