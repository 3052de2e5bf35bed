"""One resource's forwards to one destination make a chain. Only its first unfinished one is in the outbox.

So a forward that is retrying holds back its own chain, and nothing else. Whoever adds to a chain or
finishes its head holds the chain's lock, and then calls `advance`.

A chain is named by the resource's ID alone, so that editing a handler's sources never reorders its forwards.
"""

from collections.abc import Iterable, Sequence
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, delete, func, literal, select
from sqlalchemy.dialects.postgresql import insert

from webhook_inbox.storage.database import Database, lock_key
from webhook_inbox.storage.sql import NOW, in_ids, insert_json_rows, integers, json_rows, rows
from webhook_inbox.storage.tables import (
    FORWARD_CHANNEL,
    ForwardStatus,
    Lane,
    events,
    forwards,
    outbox,
    resources,
)

# A destination's name, and a resource's ID.
Chain = tuple[str, str]

_RECORDED = (
    "event",
    "destination",
    "chain",
    "outcome",
    "previous_state",
    "state",
    "superseded",
    "first_names",
)
_ADD = insert_json_rows(
    *(forwards.c[name] for name in _RECORDED), status=literal(ForwardStatus.WAITING.value), queued_at=NOW
).on_conflict_do_nothing()

_CHAINS = json_rows(forwards.c.destination, forwards.c.chain)
_QUEUED = forwards.alias("queued")
_HEAD = (
    select(_QUEUED.c.id)
    .where(
        _QUEUED.c.chain == _CHAINS.c.chain,
        _QUEUED.c.destination == _CHAINS.c.destination,
        _QUEUED.c.finished_at.is_(None),
    )
    .order_by(_QUEUED.c.id)
    .limit(1)
    .scalar_subquery()
)
_ADVANCE = (
    insert(outbox)
    .from_select(
        ["event", "destination", "lane", "channel", "queued_at", "due_at"],
        select(
            forwards.c.event,
            forwards.c.destination,
            literal(Lane.FORWARD.value),
            FORWARD_CHANNEL + forwards.c.destination,
            forwards.c.queued_at,
            NOW,
        ).where(forwards.c.id.in_(select(_HEAD).select_from(_CHAINS))),
    )
    .on_conflict_do_nothing()
)


def chain_of(resource_id: str | None, event: int) -> str:
    """The name of an event's chain. An event without a resource has a chain to itself."""
    return resource_id or f"#{event}"


def lock(database: Database, connection: Connection, chains: Iterable[Chain]) -> None:
    """Call it once in a transaction: it takes the locks in sorted order, which prevents deadlocks."""
    database.wait_for_locks(connection, {lock_key("chain", *chain) for chain in chains})


def add(connection: Connection, records: Sequence[dict[str, Any]]) -> None:
    """Adds each record to the end of its chain, unless its event has a forward to that destination."""
    connection.execute(_ADD, rows(records))


def advance(connection: Connection, chains: Iterable[Chain]) -> None:
    """Puts each chain's first unfinished forward in the outbox, unless it is there already."""
    connection.execute(_ADVANCE, rows([{"destination": name, "chain": chain} for name, chain in set(chains)]))


def forget(connection: Connection, condition: ColumnElement[bool]) -> Sequence[Row[Any]]:
    """Drops finished forwards, so that `add` can record their events anew, and returns them."""
    finished = delete(forwards).where(condition, forwards.c.finished_at.is_not(None))
    return connection.execute(finished.returning(forwards)).all()


def requeue(connection: Connection, condition: ColumnElement[bool]) -> Sequence[Row[Any]]:
    """Moves finished forwards to the ends of their chains. One that a newer has passed is superseded."""
    found = connection.execute(
        select(forwards, _newest_successor().label("successor"), _pruned_head().label("pruned_head"))
        .join(events, events.c.id == forwards.c.event)
        .where(condition, forwards.c.finished_at.is_not(None))
        .order_by(forwards.c.id)
    ).all()
    if not found:
        return found
    successors = in_ids(forwards.c.id, integers([row.successor for row in found if row.successor]))
    states = {
        row.id: row.state
        for row in connection.execute(select(forwards.c.id, forwards.c.state).where(successors))
    }
    records = [{name: getattr(row, name) for name in _RECORDED} for row in found]
    for row, record in zip(found, records, strict=True):
        if row.successor or row.pruned_head:
            state = row.pruned_head or states[row.successor]
            record |= {"superseded": True, "outcome": "stale", "previous_state": state, "state": state}
    forget(connection, in_ids(forwards.c.id, integers([row.id for row in found])))
    add(connection, records)
    return found


def _pruned_head() -> Any:
    """The resource's state, if the event that set it has been pruned, along with its forwards."""
    head = events.alias("head")
    receipt = select(head.c.id).where(
        head.c.event_id == resources.c.event_id, head.c.source == resources.c.source
    )
    return (
        select(resources.c.state)
        .where(*(key == events.c[key.name] for key in resources.primary_key), ~receipt.exists())
        .scalar_subquery()
    )


def _newest_successor() -> Any:
    """The ID of the last forward that told the destination something newer about the same resource."""
    later, its_event = forwards.alias("later"), events.alias("its_event")
    return (
        select(func.max(later.c.id))
        .join_from(its_event, later, later.c.event == its_event.c.id)
        .where(
            its_event.c.resource_id == events.c.resource_id,
            its_event.c.source == events.c.source,
            its_event.c.lifecycle.is_not_distinct_from(events.c.lifecycle),
            its_event.c.resource_attempt.is_not_distinct_from(events.c.resource_attempt),
            later.c.destination == forwards.c.destination,
            # A superseded forward stays superseded, although its replay gave it a higher ID.
            (later.c.id > forwards.c.id) | forwards.c.superseded,
            ~later.c.superseded,
            # A stale event's forward tells a destination nothing newer, unless the state has moved since.
            later.c.outcome.is_distinct_from("stale")
            | later.c.state.is_distinct_from(forwards.c.state)
            | forwards.c.superseded,
        )
        .scalar_subquery()
    )
