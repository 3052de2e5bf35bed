"""replay, discard, pause and resume."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import click
from sqlalchemy import ColumnElement

from webhook_inbox.cli.bulk import bulk_options, in_bulk
from webhook_inbox.cli.options import operator, pass_inbox, selection_options
from webhook_inbox.inbox import Inbox
from webhook_inbox.operations import actions
from webhook_inbox.operations.selection import Selection, count, find_event, pages
from webhook_inbox.operations.wording import counted
from webhook_inbox.text.safety import printable


@click.command()
@click.argument("event_id", required=False)
@selection_options
@click.option("--force", is_flag=True, help="Also run handlers that have succeeded, except `first` ones.")
@bulk_options
@pass_inbox
def replay(
    inbox: Inbox, event_id: str | None, selection: Selection, force: bool, dry_run: bool, yes: bool
) -> None:
    """Process stored events again, under today's configuration: one, or all that match the filters."""
    database = inbox.database
    if event := _single(inbox, event_id, selection, dry_run):
        queued = actions.replay_one(database, event, operator(), force=force)
        click.echo(
            printable(f"{event_id} is {'queued for replay' if queued else 'waiting for a worker already'}.")
        )
    else:
        condition = replace(selection, event_id=event_id).condition()
        if pruned := count(database, condition & ~actions.HAS_BODY):
            click.echo(f"Leaving out {counted(pruned, 'event')} whose bodies have been pruned.")
        _in_bulk(
            inbox,
            condition & actions.REPLAYABLE,
            "replay",
            dry_run,
            yes,
            lambda ids: actions.replay(database, ids, operator(), force=force),
        )


@click.command()
@click.argument("event_id", required=False)
@selection_options
@bulk_options
@pass_inbox
def discard(inbox: Inbox, event_id: str | None, selection: Selection, dry_run: bool, yes: bool) -> None:
    """Give up on dead or quarantined events: one, or all that match the filters."""
    if event := _single(inbox, event_id, selection, dry_run):
        actions.discard_one(inbox.database, event, operator())
        click.echo(printable(f"{event_id} is discarded."))
    else:
        condition = replace(selection, event_id=event_id).condition() & actions.DISCARDABLE
        _in_bulk(
            inbox,
            condition,
            "discard",
            dry_run,
            yes,
            lambda ids: actions.discard(inbox.database, ids, operator()),
        )


def _single(inbox: Inbox, event_id: str | None, selection: Selection, dry_run: bool) -> int | None:
    """The event's row, if the command is to act on one event."""
    if event_id is None:
        if selection == Selection():
            raise click.UsageError("Give an event ID, or a filter such as --status dead.")
        return None
    if selection != Selection(selection.source):
        raise click.UsageError("An event ID takes no filter but --source.")
    event = find_event(inbox.database, event_id, selection.source)
    return None if dry_run else event


def _in_bulk(
    inbox: Inbox,
    condition: ColumnElement[bool],
    verb: str,
    dry_run: bool,
    yes: bool,
    act: Callable[[Sequence[int]], int],
) -> None:
    database = inbox.database
    in_bulk(
        verb, "event", count(database, condition), pages(database, condition), act, dry_run=dry_run, yes=yes
    )


@click.command()
@click.argument("source")
@pass_inbox
def pause(inbox: Inbox, source: str) -> None:
    """Hold a source's events. Its deliveries are still stored and acknowledged."""
    actions.pause(inbox, source, operator())
    click.echo(f"{source} is paused.")


@click.command()
@click.argument("source")
@pass_inbox
def resume(inbox: Inbox, source: str) -> None:
    """Process a paused source's events again."""
    actions.resume(inbox, source)
    click.echo(f"{source} is running.")


COMMANDS = (replay, discard, pause, resume)
