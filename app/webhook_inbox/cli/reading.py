"""show, list, resource and stats."""

import sys

import click

from webhook_inbox.cli import output
from webhook_inbox.cli.options import (
    json_option,
    pass_inbox,
    reveal_option,
    selection_options,
    source_option,
    text_option,
)
from webhook_inbox.inbox import Inbox
from webhook_inbox.operations import events, listing, resources, stats
from webhook_inbox.operations.errors import Impossible
from webhook_inbox.operations.forwards import function_names
from webhook_inbox.operations.selection import Selection, find_event
from webhook_inbox.text.safety import printable

LIST_COLUMNS = ("received_at", "source", "event_id", "event_type", "resource_id", "status", "outcome")
_HISTORY_COLUMNS = (
    "received_at",
    "event_id",
    "event_type",
    "state",
    "rank",
    "status",
    "outcome",
    "decided_by",
)
# The JSON has all that was kept.
_REPLY_CHARACTERS = 120


@click.command()
@click.argument("event_id")
@source_option
@json_option
@reveal_option
@click.option("--raw", is_flag=True, help="Write only the stored bytes, unredacted, to a file or a pipe.")
@pass_inbox
def show(inbox: Inbox, event_id: str, source: str | None, as_json: bool, reveal: bool, raw: bool) -> None:
    """Show an event: its receipt, attempts, forwards and payload."""
    row = find_event(inbox.database, event_id, source)
    if raw:
        return _write_body(events.body_of(inbox.database, row))
    event = events.show(inbox, row, reveal=reveal)
    if as_json:
        return output.print_json(event)
    apart = ("id", "attempts", "forwards", "actions", "pruned", "headers", "payload", "raw_payload")
    output.print_fields({name: value for name, value in event.items() if name not in apart})
    if event["attempts"]:
        output.print_heading("Attempts")
        output.print_table(event["attempts"], ("at", "result", "handlers", "duration_ms", "error"))
        _print_traceback(event["attempts"][-1]["traceback"])
    for forward in event["forwards"]:
        _print_forward(forward, forward["destination"] in function_names(inbox))
    if event["actions"]:
        output.print_heading("Actions")
        output.print_table(event["actions"], ("at", "action", "operator"))
    output.print_heading("Payload")
    return click.echo("(pruned)") if event["pruned"] else output.print_json(event["payload"])


def _print_traceback(traceback: str | None) -> None:
    if traceback:
        click.echo("\n" + "\n".join(map(printable, traceback.rstrip().split("\n"))))


def _print_forward(forward: events.Record, is_call: bool) -> None:
    output.print_heading(f"{'After commit:' if is_call else 'Forward to'} {forward['destination']}")
    fields = {name: forward[name] for name in ("status", "queued_at", "next_attempt_at", "finished_at")}
    output.print_fields(fields | {"superseded": forward["superseded"] or None})
    if is_call and forward["attempts"]:
        click.echo()
        output.print_table(forward["attempts"], ("at", "result", "duration_ms", "error"))
        _print_traceback(forward["attempts"][-1]["reply"])
    elif attempts := [each | {"reply": _start(each["reply"])} for each in forward["attempts"]]:
        click.echo()
        output.print_table(attempts, ("at", "result", "status_code", "duration_ms", "error", "reply"))


def _start(reply: str | None) -> str | None:
    return reply and " ".join(reply.split())[:_REPLY_CHARACTERS]


def _write_body(body: bytes | None) -> None:
    if body is None:
        raise Impossible("the event's body has been pruned")
    if sys.stdout.isatty():
        raise Impossible("a sender's bytes could take over a terminal; redirect --raw to a file or a pipe")
    click.echo(body, nl=False)


@click.command("list")
@selection_options
@text_option
@click.option("--limit", type=click.IntRange(min=1), default=50, show_default=True)
@json_option
@reveal_option
@pass_inbox
def list_events(
    inbox: Inbox, selection: Selection, text: str | None, limit: int, as_json: bool, reveal: bool
) -> None:
    """List events, newest first."""
    pages = listing.every(inbox, selection, text, limit)
    if as_json:
        output.print_json_array(
            event for page in pages for event in events.in_full(inbox, page, reveal=reveal)
        )
    elif found := [{name: receipt[name] for name in LIST_COLUMNS} for page in pages for receipt in page]:
        output.print_table(found, LIST_COLUMNS)
    else:
        click.echo("No events.")


@click.command()
@click.argument("source")
@click.argument("resource_id")
@click.option(
    "--limit", type=click.IntRange(1, 10**9), default=1000, show_default=True, help="Newest events."
)
@json_option
@pass_inbox
def resource(inbox: Inbox, source: str, resource_id: str, limit: int, as_json: bool) -> None:
    """Show a resource's state, and its events in arrival order."""
    found = resources.resource(inbox, source, resource_id, limit)
    if as_json:
        return output.print_json(found)
    output.print_fields({name: value for name, value in found.items() if name not in ("ranked", "history")})
    if len(found["ranked"]) > 1:
        output.print_heading("Ranked apart")
        output.print_table(found["ranked"], ("lifecycle", "attempt", "state", "last_event_id"))
    output.print_heading("History")
    skipped = ("passed_over",) if any(event["passed_over"] for event in found["history"]) else ()
    return output.print_table(found["history"], _HISTORY_COLUMNS + skipped)


@click.command("stats")
@json_option
@pass_inbox
def show_stats(inbox: Inbox, as_json: bool) -> None:
    """Count events by status."""
    found = stats.stats(inbox.database)
    if as_json:
        return output.print_json(found)
    counts = [{"status": status, "events": count} for status, count in found.pop("events").items()]
    output.print_table(counts, ("status", "events"))
    click.echo()
    return output.print_fields(found)


COMMANDS = (show, list_events, resource, show_stats)
