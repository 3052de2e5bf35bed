"""What retention may take of a delivery, and what it must leave.

A batch's events share a body, so a delivery expires as a whole: with the last of its events.
"""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Connection,
    Table,
    Text,
    bindparam,
    case,
    delete,
    exists,
    func,
    literal_column,
    select,
    update,
)

from webhook_inbox.storage.sql import NOW, in_ids, integers
from webhook_inbox.storage.tables import (
    ForwardStatus,
    Status,
    actions,
    attempts,
    deliveries,
    events,
    forward_attempts,
    forwards,
)

_IDS = bindparam("ids", type_=Text)
_ITS_EVENTS = in_ids(events.c.delivery_id, _IDS)
_BODIES = select(deliveries.c.id).where(in_ids(deliveries.c.id, _IDS))
# Their tracebacks and replies may quote the payload, so attempts go with the body.
_WITH_BODY = (attempts, forward_attempts)
# So may the last error of an event or a forward that was discarded.
_FORGET_ERRORS = [
    update(table).where(its, table.c.last_error.is_not(None)).values(last_error=None)
    for table, its in (
        (events, _ITS_EVENTS),
        (forwards, forwards.c.event.in_(select(events.c.id).where(_ITS_EVENTS))),
    )
]
_WITH_RECEIPT = (forwards, actions)
# Where no time is signed, only the receipt stops a captured delivery from being sent again.
_MAY_BE_FORGOTTEN = events.c.freshness != "unsigned"

_IS_FINISHED = events.c.status.in_([Status.PROCESSED, Status.IGNORED, Status.DISCARDED])
_EVENTS_LAST_NEEDED = (
    select(events.c.delivery_id, func.max(func.coalesce(case((_IS_FINISHED, events.c.processed_at)), NOW)))
    .where(_ITS_EVENTS)
    .group_by(events.c.delivery_id)
)

# Replaying a dead forward looks at those that have passed it, to tell the destination that it is stale.
_DEAD = forwards.alias("dead")
_HAS_PASSED_A_DEAD_ONE = exists().where(
    _DEAD.c.chain == forwards.c.chain,
    _DEAD.c.destination == forwards.c.destination,
    # Not a parameter, or SQLite wouldn't know that the partial index fits.
    _DEAD.c.status == literal_column("'dead'"),
    (_DEAD.c.id < forwards.c.id) | _DEAD.c.superseded,
)
_IS_SETTLED = (
    forwards.c.status.in_([ForwardStatus.DELIVERED, ForwardStatus.DISCARDED]) & ~_HAS_PASSED_A_DEAD_ONE
)
_FORWARDS_LAST_NEEDED = (
    select(events.c.delivery_id, func.max(func.coalesce(case((_IS_SETTLED, forwards.c.finished_at)), NOW)))
    .join_from(events, forwards, forwards.c.event == events.c.id)
    .where(_ITS_EVENTS)
    .group_by(events.c.delivery_id)
)


def lock_bodies(connection: Connection, ids: Sequence[int]) -> set[int]:
    """Shuts replays out until the commit. Returns the bodies that a replay has got to first."""
    listed = {"ids": integers(ids)}
    locked = set(connection.scalars(_BODIES.with_for_update(skip_locked=True), listed))
    return set(connection.scalars(_BODIES, listed)) - locked


def last_needed(connection: Connection, ids: Sequence[int]) -> dict[int, datetime]:
    """When all work on each delivery ended, or now if it hasn't. One that has no events is left out."""
    moments: dict[int, datetime] = {}
    # Events first: one that is seen finished has its forwards recorded.
    for query in (_EVENTS_LAST_NEEDED, _FORWARDS_LAST_NEEDED):
        for delivery, moment in connection.execute(query, {"ids": integers(ids)}):
            moments[delivery] = max(moment, moments.get(delivery, moment))
    return moments


def remove(connection: Connection, ids: Sequence[int], *, receipts: bool, dry_run: bool) -> Counter[str]:
    """Deletes the deliveries' bodies, and with `receipts` their events' rows too."""
    listed = {"ids": integers(ids)}

    def take(table: Table, condition: ColumnElement[bool]) -> int:
        return remove_rows(connection, table, condition, listed, dry_run=dry_run)

    def take_details(tables: Sequence[Table]) -> int:
        return sum(take(each, each.c.event.in_(select(events.c.id).where(_ITS_EVENTS))) for each in tables)

    # Both stages take the body, so that none is ever left without its receipts.
    taken = Counter(attempts=take_details(_WITH_BODY), bodies=take(deliveries, in_ids(deliveries.c.id, _IDS)))
    if not dry_run:
        for statement in _FORGET_ERRORS:
            connection.execute(statement, listed)
    if not receipts:
        return taken
    more = Counter(
        history=take_details(_WITH_RECEIPT), receipts=take(events, _ITS_EVENTS & _MAY_BE_FORGOTTEN)
    )
    # In a dry run, the other stage counts the same bodies.
    return more if dry_run else taken + more


def remove_rows(
    connection: Connection,
    table: Table,
    condition: ColumnElement[bool],
    parameters: dict[str, Any] | None = None,
    *,
    dry_run: bool,
) -> int:
    if dry_run:
        count = select(func.count()).select_from(table).where(condition)
        return connection.execute(count, parameters).scalar_one()
    return connection.execute(delete(table).where(condition), parameters).rowcount
