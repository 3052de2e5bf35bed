"""Moves a source's events, and what came of them, to its new name."""

from collections.abc import Iterator

from sqlalchemy import ColumnElement, Connection, delete, func, select, update

from webhook_inbox.config.file import Config
from webhook_inbox.renames import rows
from webhook_inbox.renames.record import Rename
from webhook_inbox.storage.sql import in_ids, integers, one_of
from webhook_inbox.storage.tables import (
    REPLACEABLE,
    Reason,
    Status,
    actions,
    attempts,
    events,
    fingerprints,
    firsts,
    forwards,
    outbox,
    pauses,
    resources,
)

# A provider's retry of an event waits for the transaction that is moving it, so each must be short.
_BATCH_ROWS = 5000
_EVENT_KEY = events.c.event_id, events.c.source


def id_ranges(connection: Connection) -> Iterator[ColumnElement[bool]]:
    """Conditions that cover every event between them."""
    first, last = connection.execute(select(func.min(events.c.id), func.max(events.c.id))).one()
    starts = range(first or 0, (last or 0) + 1, _BATCH_ROWS)
    return (events.c.id.between(start, start + _BATCH_ROWS - 1) for start in starts)


def move_events(connection: Connection, old: str, new: str, which: ColumnElement[bool]) -> None:
    """Meanwhile web processes store under either name, so an event may be there under both."""
    theirs = (events.c.source == old) & which
    # The copy that hasn't run is the duplicate. A held copy may be forged, so it never displaces another.
    other = events.alias().c
    is_trusted = other.reason.is_(None) | other.reason.not_in(REPLACEABLE)
    copy = rows.lookup(other.id, other.event_id == events.c.event_id, other.source == new, is_trusted)
    _drop_unprocessed(connection, theirs & copy.is_not(None))
    their_ids = select(events.c.event_id).where(theirs).correlate(None).scalar_subquery()
    _drop_unprocessed(connection, (events.c.source == new) & one_of(events.c.event_id, their_ids))
    # One that has run under both names keeps both receipts.
    theirs &= ~rows.has_counterpart(events.c.source, new, _EVENT_KEY)
    ids = select(events.c.id).where(theirs).correlate(None).scalar_subquery()
    rows.keep_webhook_ids(connection, one_of(forwards.c.event, ids))
    queued = update(outbox).where(outbox.c.destination == "", one_of(outbox.c.event, ids))
    connection.execute(queued.values(channel=new))
    connection.execute(update(events).where(theirs).values(source=new))


def _drop_unprocessed(connection: Connection, which: ColumnElement[bool]) -> None:
    dropped = delete(events).where(which, events.c.processed_at.is_(None)).returning(events.c.id)
    if ids := connection.scalars(dropped).all():
        for table in (outbox, attempts, actions):
            connection.execute(delete(table).where(in_ids(table.c.event, integers(ids))))


def move_fingerprints(connection: Connection, old: str, new: str) -> None:
    """Signed content that came under two IDs, one at each name, makes a twin of the one that hasn't run."""
    ours, theirs = fingerprints.alias().c, fingerprints.c
    our_id = rows.lookup(ours.event_id, ours.fingerprint == theirs.fingerprint, ours.source == new)
    twins = select(theirs.event_id, our_id).where(theirs.source == old, theirs.event_id != our_id)
    either = events.c.source.in_([old, new])
    for at_old, at_new in connection.execute(twins).all():
        # The old name's first, since a worker may be running the other.
        if not _quarantine_twin(connection, either & (events.c.event_id == at_old), at_new):
            _quarantine_twin(connection, either & (events.c.event_id == at_new), at_old)
    rows.rename(connection, fingerprints.c.source, old, new)


def _quarantine_twin(connection: Connection, which: ColumnElement[bool], other_id: str) -> bool:
    error = f"the same signed content came as event {other_id}"
    held = update(events).values(status=Status.QUARANTINED, reason=Reason.TWIN, last_error=error)
    ids = connection.scalars(held.where(which, events.c.processed_at.is_(None)).returning(events.c.id)).all()
    connection.execute(delete(outbox).where(outbox.c.event.in_(ids)))
    return bool(ids)


def move(connection: Connection, config: Config, rename: Rename) -> None:
    """Everything but the events."""
    old, new = rename.old, rename.new
    move_fingerprints(connection, old, new)
    rows.rename(connection, firsts.c.source, old, new)
    in_both = select(resources).where(
        resources.c.source == old, rows.has_counterpart(resources.c.source, new)
    )
    for name, lifecycle in config.sources[new].lifecycles.items():
        heads = connection.execute(in_both.where(resources.c.lifecycle == name)).all()
        rows.merge_heads(connection, new, name, lifecycle, map(rows.head_of, heads))
    rows.rename(connection, resources.c.source, old, new)
    rows.rename(connection, pauses.c.channel, old, new)
