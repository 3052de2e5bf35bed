"""The API's operations. Each is declared once, for Flask and for the OpenAPI description."""

import functools
from collections.abc import Callable
from typing import Any

from flask import Blueprint, Response, g

from webhook_inbox.admin import admin_limits, inputs
from webhook_inbox.admin.admin_limits import inbox
from webhook_inbox.admin.api.openapi import Operation, describe
from webhook_inbox.operations import actions, forwards, listing, queue, resources, stats
from webhook_inbox.operations.events import Record
from webhook_inbox.operations.kinds import Verb
from webhook_inbox.operations.overview import overview
from webhook_inbox.operations.selection import find_event
from webhook_inbox.text.documents import dump_json
from webhook_inbox.text.schema import Table

View = Callable[..., Record]

blueprint = Blueprint("api", __name__, url_prefix="/api")
_operations: list[Operation] = []
_EVENT = "/events/<source>/<anything:event_id>"
_FORWARD = "/forwards/<destination>/<source>/<anything:event_id>"


def as_json(value: Any) -> Response:
    return Response(dump_json(value), mimetype="application/json")


def operation(method: str, rule: str, gives: str, takes: type[Table] | None = None) -> Callable[[View], View]:
    """The view gets `takes` from the query or the JSON body, and returns the schema named `gives`."""

    def register(view: View) -> View:
        @functools.wraps(view)
        def respond(**path: str) -> Response:
            read = inputs.from_query if method == "GET" else inputs.from_json
            given = read(takes or Table)
            return as_json(view(given, **path) if takes else view(**path))

        blueprint.add_url_rule(rule, view_func=respond, methods=[method])
        _operations.append(Operation(method, f"/api{rule}", view.__name__, view.__doc__ or "", takes, gives))
        return view

    return register


@blueprint.get("/openapi.json")
def openapi() -> Response:
    return as_json(describe(_operations))


@operation("GET", "/events", "EventPage", inputs.Listing)
def list_events(asked: inputs.Listing) -> Record:
    """List events, newest first. A page may be short or empty and still have a `next_cursor`."""
    page = listing.page(
        inbox, asked.selection, asked.limit, asked.cursor, asked.text, admin_limits.LARGEST_BODY
    )
    return {"events": page.records, **_paging(page), "unsearched": page.unsearched}


def _paging(page: listing.Page) -> Record:
    cursor = None if page.next_cursor is None else str(page.next_cursor)
    return {"next_cursor": cursor, "searched_to": page.searched_to}


@operation("GET", _EVENT, "Event")
def show_event(source: str, event_id: str) -> Record:
    """Show an event: its receipt, attempts, forwards and redacted payload."""
    return admin_limits.show(find_event(inbox.database, event_id, source))


@operation("POST", f"{_EVENT}/replay", "Replayed", inputs.Replay)
def replay_event(asked: inputs.Replay, source: str, event_id: str) -> Record:
    """Process an event again. `queued` is false if it was waiting for a worker anyway."""
    row = find_event(inbox.database, event_id, source)
    return {"queued": actions.replay_one(inbox.database, row, g.operator, force=asked.force)}


@operation("POST", f"{_EVENT}/discard", "Discarded")
def discard_event(source: str, event_id: str) -> Record:
    """Give up on a dead or quarantined event."""
    actions.discard_one(inbox.database, find_event(inbox.database, event_id, source), g.operator)
    return {"discarded": True}


@operation("POST", "/events/replay", "Progress", inputs.BulkReplay)
def replay_events(asked: inputs.BulkReplay) -> Record:
    """Replay the events that match, oldest first. Repeat with `next_cursor` until it is null."""
    return _in_bulk("replay", asked, asked.force)


@operation("POST", "/events/discard", "Progress", inputs.EventBulk)
def discard_events(asked: inputs.EventBulk) -> Record:
    """Discard the dead and quarantined events that match. Repeat with `next_cursor` until it is null."""
    return _in_bulk("discard", asked)


def _in_bulk(verb: Verb, asked: inputs.Bulk, force: bool = False) -> Record:
    if asked.dry_run:
        preview = queue.preview(inbox, verb, asked.selection)
        count, rest = preview.total, preview.span
    else:
        count, rest = queue.act(inbox.database, verb, asked.selection, asked.span, g.operator, force)
    return {"count": count, "dry_run": asked.dry_run, "next_cursor": inputs.span_cursor(rest)}


@operation("GET", "/resources/<source>/<anything:resource_id>", "Resource", inputs.History)
def show_resource(asked: inputs.History, source: str, resource_id: str) -> Record:
    """Show a resource's state, and its events in arrival order."""
    return resources.resource(inbox, source, resource_id, asked.limit)


@operation("GET", "/queue", "Queue")
def show_queue() -> Record:
    """Group the dead and quarantined events, and the dead forwards, by cause."""
    return {"events": queue.causes(inbox), "forwards": queue.forward_causes(inbox)}


@operation("GET", "/stats", "Stats")
def show_stats() -> Record:
    """Count the stored events by status."""
    return stats.stats(inbox.database)


@operation("GET", "/overview", "Overview", inputs.Overview)
def show_overview(asked: inputs.Overview) -> Record:
    """Give what the dashboard's first page shows: traffic, sources, refusals, and what is wrong."""
    return overview(inbox, asked.period)


@operation("POST", "/sources/<source>/pause", "Paused")
def pause_source(source: str) -> Record:
    """Hold a source's events. Its deliveries are still stored and acknowledged."""
    actions.pause(inbox, source, g.operator)
    return {"paused": True}


@operation("POST", "/sources/<source>/resume", "Paused")
def resume_source(source: str) -> Record:
    """Process a paused source's events again."""
    actions.resume(inbox, source)
    return {"paused": False}


@operation("GET", "/forwards", "ForwardPage", inputs.ForwardListing)
def list_forwards(asked: inputs.ForwardListing) -> Record:
    """List forwards with their attempts, newest first. A page may be short and still have a `next_cursor`."""
    page = listing.page(inbox, asked.selection, asked.limit, asked.cursor)
    return {"forwards": page.records, **_paging(page)}


@operation("POST", f"{_FORWARD}/replay", "Replayed")
def replay_forward(destination: str, source: str, event_id: str) -> Record:
    """Send an event to a destination again. `queued` is false if it was on its way anyway."""
    row = find_event(inbox.database, event_id, source)
    return {"queued": forwards.replay_one(inbox.database, destination, row, g.operator)}


@operation("POST", f"{_FORWARD}/discard", "Discarded")
def discard_forward(destination: str, source: str, event_id: str) -> Record:
    """Give up on a dead forward."""
    row = find_event(inbox.database, event_id, source)
    forwards.discard_one(inbox.database, destination, row, g.operator)
    return {"discarded": True}


@operation("POST", "/forwards/replay", "Progress", inputs.ForwardBulk)
def replay_forwards(asked: inputs.ForwardBulk) -> Record:
    """Resend the finished forwards that match, oldest first. Repeat with `next_cursor` until it is null."""
    return _in_bulk("replay", asked)


@operation("POST", "/forwards/discard", "Progress", inputs.ForwardBulk)
def discard_forwards(asked: inputs.ForwardBulk) -> Record:
    """Discard the dead forwards that match. Repeat with `next_cursor` until it is null."""
    return _in_bulk("discard", asked)


@operation("GET", "/destinations", "Destinations")
def list_destinations() -> Record:
    """Give each destination's backlog and breaker."""
    return {"destinations": forwards.destinations(inbox)}


@operation("POST", "/destinations/<destination>/pause", "Paused")
def pause_destination(destination: str) -> Record:
    """Hold a destination's forwards. They are still recorded, and keep their order."""
    forwards.pause(inbox, destination, g.operator)
    return {"paused": True}


@operation("POST", "/destinations/<destination>/resume", "Paused")
def resume_destination(destination: str) -> Record:
    """Send a paused destination's forwards again."""
    forwards.resume(inbox, destination)
    return {"paused": False}
