"""forwards: list, destinations, replay, discard, pause and resume."""

from collections.abc import Callable, Sequence
from typing import Any

import click
from sqlalchemy import ColumnElement

from app.cli import output
from app.cli.bulk import bulk_options, in_bulk
from app.cli.options import json_option, operator, pass_inbox, receipt_options
from app.inbox import Inbox
from app.operate import forwards
from app.operate.selection import Selection, find_event
from app.storage.database import Database
from app.storage.tables import ForwardStatus

_COLUMNS = ("queued_at", "destination", "event_id", "resource_id", "state", "status", "tries", "last_error")
_HEALTH = ("destination", "host", "waiting", "failed", "dead", "oldest_waiting_seconds", "breaker", "paused")


@click.group("forwards")
def group() -> None:
    """Inspect and repair what handlers with `forward` send."""


def _filters(command: Callable[..., None]) -> Callable[..., None]:
    for decorate in (
        receipt_options,
        click.option("--status", "forward_status", type=click.Choice([each.value for each in ForwardStatus])),
        click.option("--destination", help="The handler's name."),
        click.argument("event_id", required=False),
    ):
        command = decorate(command)
    return command


def _condition(
    inbox: Inbox,
    event_id: str | None,
    destination: str | None,
    forward_status: str | None,
    selection: Selection,
) -> ColumnElement[bool]:
    condition = forwards.matching(destination, forward_status) & selection.condition()
    if event_id is None:
        return condition
    find_event(inbox.database, event_id, selection.source)
    return condition & Selection(event_id=event_id).condition()


@group.command("list")
@_filters
@click.option("--limit", type=click.IntRange(1, 10_000), default=50, show_default=True)
@json_option
@pass_inbox
def list_forwards(inbox: Inbox, /, limit: int, as_json: bool, **filters: Any) -> None:
    """List forwards, newest first."""
    found = forwards.listed(inbox.database, _condition(inbox, **filters), limit)
    if as_json:
        output.print_json_array(found)
    elif found:
        output.print_table([each | {"tries": len(each["attempts"])} for each in found], _COLUMNS)
    else:
        click.echo("No forwards.")


@group.command()
@json_option
@pass_inbox
def destinations(inbox: Inbox, as_json: bool) -> None:
    """Show each destination's backlog and breaker."""
    found = forwards.destinations(inbox)
    return output.print_json(found) if as_json else output.print_table(found, _HEALTH)


@group.command()
@_filters
@bulk_options
@pass_inbox
def replay(inbox: Inbox, /, dry_run: bool, yes: bool, **filters: Any) -> None:
    """Send finished forwards again: an event's, or all that match the filters."""
    _act(inbox, "replay", forwards.REPLAYABLE, forwards.replay, dry_run, yes, filters)


@group.command()
@_filters
@bulk_options
@pass_inbox
def discard(inbox: Inbox, /, dry_run: bool, yes: bool, **filters: Any) -> None:
    """Give up on dead forwards: an event's, or all that match the filters."""
    _act(inbox, "discard", forwards.DISCARDABLE, forwards.discard, dry_run, yes, filters)


def _act(
    inbox: Inbox,
    verb: str,
    eligible: ColumnElement[bool],
    act: Callable[[Database, Sequence[int], str], int],
    dry_run: bool,
    yes: bool,
    filters: dict[str, Any],
) -> None:
    if all(value in (None, Selection()) for value in filters.values()):
        raise click.UsageError("Give an event ID, or a filter such as --status dead.")
    database, condition = inbox.database, _condition(inbox, **filters) & eligible
    in_bulk(
        verb,
        "forward",
        forwards.count(database, condition),
        forwards.pages(database, condition),
        lambda ids: act(database, ids, operator()),
        dry_run=dry_run,
        yes=yes or filters["event_id"] is not None,
    )


@group.command()
@click.argument("destination")
@pass_inbox
def pause(inbox: Inbox, destination: str) -> None:
    """Hold a destination's forwards. They are still recorded, and keep their order."""
    forwards.pause(inbox, destination, operator())
    click.echo(f"{destination} is paused.")


@group.command()
@click.argument("destination")
@pass_inbox
def resume(inbox: Inbox, destination: str) -> None:
    """Send a paused destination's forwards again."""
    forwards.resume(inbox, destination)
    click.echo(f"{destination} is running.")


COMMANDS = (group,)
