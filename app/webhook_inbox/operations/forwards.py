"""Forwards and destinations, as operators read and repair them."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any
from urllib.parse import urlsplit

from sqlalchemy import Connection, Row, func, select, update

from webhook_inbox.config.handlers import HandlerSettings
from webhook_inbox.forwarding import chains, limiter
from webhook_inbox.inbox import Inbox
from webhook_inbox.operations import actions
from webhook_inbox.operations.errors import Impossible, NotFound
from webhook_inbox.operations.selection import ForwardSelection, count
from webhook_inbox.storage.database import Database
from webhook_inbox.storage.sql import in_ids, integers
from webhook_inbox.storage.tables import (
    FORWARD_CHANNEL,
    ForwardStatus,
    events,
    forward_attempts,
    forwards,
    outbox,
    pauses,
)
from webhook_inbox.text.safety import storable
from webhook_inbox.text.schema import suggest

Record = dict[str, Any]

# These read the event too, as a ForwardSelection's conditions do.
REPLAYABLE = forwards.c.finished_at.is_not(None) & actions.HAS_BODY
DISCARDABLE = forwards.c.status == ForwardStatus.DEAD

COLUMNS = (
    *(column for column in forwards.c if column.name != "chain"),
    *(events.c[name] for name in ("source", "event_id", "event_type", "resource_id")),
)
_LISTED = (
    select(*COLUMNS, outbox.c.due_at.label("next_attempt_at"))
    .join_from(forwards, events, events.c.id == forwards.c.event)
    .outerjoin(
        outbox, (outbox.c.event == forwards.c.event) & (outbox.c.destination == forwards.c.destination)
    )
)


def records(database: Database, ids: Sequence[int]) -> list[Record]:
    """These forwards in the order of `ids`, each with its attempts."""
    found = _with_attempts(database, _LISTED.where(in_ids(forwards.c.id, integers(ids))))
    by_id = {forward["id"]: forward for forward in found}
    return [by_id[each] for each in ids if each in by_id]


def of_events(database: Database, ids: Sequence[int]) -> dict[int, list[Record]]:
    """These events' forwards, by the event's row ID."""
    grouped = defaultdict(list)
    query = _LISTED.where(in_ids(forwards.c.event, integers(ids))).order_by(forwards.c.destination)
    for forward in _with_attempts(database, query):
        grouped[forward["event"]].append(forward)
    return grouped


def _with_attempts(database: Database, query: Any) -> list[Record]:
    with database.connect() as connection:
        rows = connection.execute(query).mappings()
        found = {(row["event"], row["destination"]): {**row, "attempts": []} for row in rows}
        tried = select(forward_attempts).where(
            in_ids(forward_attempts.c.event, integers([event for event, _ in found]))
        )
        attempts = connection.execute(tried.order_by(forward_attempts.c.at)).mappings().all() if found else []
    for attempt in map(dict, attempts):
        if forward := found.get((attempt.pop("event"), attempt.pop("destination"))):
            forward["attempts"].append(attempt)
    for forward in found.values():
        if forward["status"] != ForwardStatus.FAILED:
            forward["next_attempt_at"] = None
    return list(found.values())


def _find(database: Database, destination: str, event: int) -> Row[Any]:
    """Finds a forward by its event's row ID, since its own ID changes with each replay."""
    query = select(forwards).filter_by(event=event, destination=storable(destination))
    with database.connect() as connection:
        if forward := connection.execute(query).first():
            return forward
    raise NotFound(f"the event has no forward to {destination!r}")


def replay_one(database: Database, destination: str, event: int, operator: str) -> bool:
    """False if the forward is unfinished, and so will be attempted anyway."""
    forward = _find(database, destination, event)
    if count(database, (forwards.c.id == forward.id) & ~actions.HAS_BODY, of=ForwardSelection):
        raise Impossible("the event's body has been pruned, so it can't be replayed")
    return bool(replay(database, [forward.id], operator))


def discard_one(database: Database, destination: str, event: int, operator: str) -> None:
    forward = _find(database, destination, event)
    if not discard(database, [forward.id], operator) and forward.status != ForwardStatus.DISCARDED:
        raise Impossible(f"only dead forwards can be discarded, and this one is {forward.status}")


def replay(database: Database, ids: Sequence[int], operator: str) -> int:
    """Queues finished forwards again, and returns how many. Each gets a new `id`, at the end of its chain."""
    chosen = in_ids(forwards.c.id, integers(ids))
    with database.write() as connection:
        found = connection.execute(select(forwards).where(chosen)).all()
        actions.keep_bodies(connection, [row.event for row in found])
        touched = [(row.destination, row.chain) for row in found]
        chains.lock(database, connection, touched)
        requeued = chains.requeue(connection, chosen & REPLAYABLE)
        chains.advance(connection, touched)
        _record(connection, requeued, "replay", operator)
    database.wake_relay()
    return len(requeued)


def discard(database: Database, ids: Sequence[int], operator: str) -> int:
    """Takes dead forwards off the queue. They can still be replayed."""
    statement = update(forwards).where(in_ids(forwards.c.id, integers(ids)), DISCARDABLE)
    with database.write() as connection:
        discarded = connection.execute(
            statement.values(status=ForwardStatus.DISCARDED).returning(forwards)
        ).all()
        _record(connection, discarded, "discard", operator)
    return len(discarded)


def _record(connection: Connection, changed: Sequence[Any], verb: str, operator: str) -> None:
    for name in {row.destination for row in changed}:
        ids = [row.event for row in changed if row.destination == name]
        actions.record(connection, ids, f"{verb} forward to {name}", operator)


def pause(inbox: Inbox, destination: str, operator: str) -> None:
    """Pauses a destination. Its forwards are still recorded, and wait in order."""
    _check(inbox, destination)
    actions.hold(inbox.database, FORWARD_CHANNEL + destination, operator)


def resume(inbox: Inbox, destination: str) -> None:
    if not actions.release(inbox.database, FORWARD_CHANNEL + destination):
        _check(inbox, destination)


def _check(inbox: Inbox, destination: str) -> None:
    if destination not in (known := inbox.config_without_secrets.settings.destinations):
        raise NotFound(f"no destination is named {destination!r}. {suggest(destination, known)}")


def function_names(inbox: Inbox) -> list[str]:
    """The destinations that are `after_commit` handlers, and not services."""
    settings = inbox.config_without_secrets.settings.destinations
    return [name for name, handler in settings.items() if handler.after_commit]


def destinations(inbox: Inbox) -> list[Record]:
    """Their health. `breaker` is closed, open, or probing: sending one at a time until one succeeds."""
    settings = inbox.config_without_secrets.settings.destinations
    unsettled = [ForwardStatus.WAITING, ForwardStatus.FAILED, ForwardStatus.DEAD]
    key = forwards.c.status, forwards.c.destination
    counts = (
        select(*key, func.count(), func.min(forwards.c.id))
        .where(forwards.c.status.in_(unsettled))
        .group_by(*key)
    )
    with inbox.database.connect() as connection:
        groups = {
            (status, name): (number, first) for status, name, number, first in connection.execute(counts)
        }
        paused = set(connection.scalars(select(pauses.c.channel)))
        found = []
        # One that has left inbox.toml is listed for as long as anything waits for it.
        for name in dict.fromkeys([*settings, *(name for _, name in groups)]):
            health, own = limiter.health(connection, name), settings.get(name)
            firsts = [groups[status, name][1] for status in unsettled[:2] if (status, name) in groups]
            oldest = (
                connection.scalar(select(forwards.c.queued_at).filter_by(id=min(firsts))) if firsts else None
            )
            is_tripped = own is not None and health.is_tripped(own)
            found.append(
                {
                    "destination": name,
                    **_describe(own),
                    **{status.value: groups.get((status, name), (0,))[0] for status in unsettled},
                    "oldest_waiting_seconds": round((health.now - oldest).total_seconds(), 3)
                    if oldest
                    else 0,
                    "breaker": ("open" if health.is_held else "probing") if is_tripped else "closed",
                    "held_until": health.held_until if health.is_held else None,
                    "paused": FORWARD_CHANNEL + name in paused,
                }
            )
    return found


def _describe(settings: HandlerSettings | None) -> Record:
    sources = settings.sources if settings else []
    return {
        "source": sources[0] if len(sources) == 1 else None,
        "sources": sources,
        # The URL's path and query may hold a secret.
        "host": urlsplit(settings.forward).netloc if settings and settings.forward else None,
        "call": settings and settings.call,
    }
