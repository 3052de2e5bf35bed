"""forwards: list, destinations, replay, discard, pause and resume."""

from dataclasses import replace

import click

from webhook_inbox.cli import output
from webhook_inbox.cli.bulk import bulk_options, in_bulk
from webhook_inbox.cli.options import forward_options, json_option, operator, pass_inbox
from webhook_inbox.inbox import Inbox
from webhook_inbox.operations import forwards, kinds, listing
from webhook_inbox.operations.selection import ForwardSelection, count, find_event, pages

_COLUMNS = ("queued_at", "destination", "event_id", "resource_id", "state", "status", "tries", "last_error")
_HEALTH = (
    "destination",
    "target",
    "waiting",
    "failed",
    "dead",
    "oldest_waiting_seconds",
    "breaker",
    "paused",
)


@click.group("forwards")
def group() -> None:
    """Inspect and repair forwards, and the calls of `after_commit` handlers."""


def _narrowed(inbox: Inbox, selection: ForwardSelection, event_id: str | None) -> ForwardSelection:
    if event_id is not None:
        find_event(inbox.database, event_id, selection.source)
    return replace(selection, event_id=event_id)


@group.command("list")
@click.argument("event_id", required=False)
@forward_options
@click.option("--limit", type=click.IntRange(1, 10_000), default=50, show_default=True)
@json_option
@pass_inbox
def list_forwards(
    inbox: Inbox, event_id: str | None, selection: ForwardSelection, limit: int, as_json: bool
) -> None:
    """List forwards, newest first."""
    selection = _narrowed(inbox, selection, event_id)
    found = [each for page in listing.every(inbox, selection, limit=limit) for each in page]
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
    if as_json:
        output.print_json(found)
    else:
        output.print_table([each | {"target": each["host"] or each["call"]} for each in found], _HEALTH)


@group.command()
@click.argument("event_id", required=False)
@forward_options
@bulk_options
@pass_inbox
def replay(inbox: Inbox, event_id: str | None, selection: ForwardSelection, dry_run: bool, yes: bool) -> None:
    """Send or run finished forwards again: an event's, or all that match the filters."""
    _act(inbox, "replay", _narrowed(inbox, selection, event_id), dry_run, yes)


@group.command()
@click.argument("event_id", required=False)
@forward_options
@bulk_options
@pass_inbox
def discard(
    inbox: Inbox, event_id: str | None, selection: ForwardSelection, dry_run: bool, yes: bool
) -> None:
    """Give up on dead forwards: an event's, or all that match the filters."""
    _act(inbox, "discard", _narrowed(inbox, selection, event_id), dry_run, yes)


def _act(inbox: Inbox, verb: kinds.Verb, selection: ForwardSelection, dry_run: bool, yes: bool) -> None:
    if selection.is_everything:
        raise click.UsageError("Give an event ID, or a filter such as --status dead.")
    database, condition = inbox.database, selection.condition() & kinds.eligible(selection, verb)
    in_bulk(
        verb,
        selection.noun,
        count(database, condition, of=ForwardSelection),
        pages(database, condition, ForwardSelection),
        kinds.action(database, selection, verb, operator()),
        dry_run=dry_run,
        yes=yes or selection.event_id is not None,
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
    """Release a paused destination's forwards."""
    forwards.resume(inbox, destination)
    click.echo(f"{destination} is running.")


COMMANDS = (group,)
