"""Replay, discard, pause and resume. Each is safe to repeat, and to race with a worker."""

from collections.abc import Iterable, Sequence

from sqlalchemy import Connection, delete, exists, select, update
from sqlalchemy.dialects.postgresql import insert
from sqlalchemy.exc import DBAPIError

from webhook_inbox.inbox import Inbox
from webhook_inbox.operations.errors import Impossible, NotFound
from webhook_inbox.storage import outbox
from webhook_inbox.storage.database import Database
from webhook_inbox.storage.sql import NOW, in_ids, insert_json_rows, integers, rows
from webhook_inbox.storage.tables import Status, actions, deliveries, events, pauses
from webhook_inbox.text.safety import storable
from webhook_inbox.text.schema import suggest

HAS_BODY = exists().where(deliveries.c.id == events.c.delivery_id)
# One that is `received` is on its way to a worker already.
REPLAYABLE = (events.c.status != Status.RECEIVED) & HAS_BODY
DISCARDABLE = events.c.status.in_([Status.DEAD, Status.QUARANTINED])

_RECORD = insert_json_rows(actions.c.event, actions.c.action, actions.c.operator, at=NOW)


def replay(database: Database, ids: Sequence[int], operator: str, *, force: bool = False) -> int:
    """Sends those that can be replayed through the outbox again, and returns how many."""
    while True:
        try:
            return _replay(database, ids, operator, force)
        except DBAPIError as error:
            # With a worker that is handing back some of the same events, in another order.
            if not database.is_deadlock(error):
                raise


def _replay(database: Database, ids: Sequence[int], operator: str, force: bool) -> int:
    with database.write_briefly() as connection:
        keep_bodies(connection, ids)
        query = select(events.c.id, events.c.source).where(in_ids(events.c.id, integers(ids)), REPLAYABLE)
        chosen = {row.id: row.source for row in connection.execute(query.order_by(events.c.id))}
        if chosen:
            # The outbox before the events, as the worker does it, or the two could deadlock.
            outbox.requeue(connection, chosen, force)
            connection.execute(
                update(events)
                .where(in_ids(events.c.id, integers(list(chosen))))
                .values(status=Status.RECEIVED, reason=None)
            )
            record(connection, chosen, "replay --force" if force else "replay", operator)
    database.wake_relay()
    return len(chosen)


def keep_bodies(connection: Connection, ids: Sequence[int]) -> None:
    """Locks these events' bodies, so that retention can't prune one while it is being replayed."""
    theirs = deliveries.c.id.in_(select(events.c.delivery_id).where(in_ids(events.c.id, integers(ids))))
    connection.execute(select(deliveries.c.id).where(theirs).with_for_update(read=True, key_share=True))


def replay_one(database: Database, event: int, operator: str, *, force: bool = False) -> bool:
    """Replays one event. False if it was already waiting for a worker."""
    if replay(database, [event], operator, force=force):
        return True
    with database.connect() as connection:
        if not connection.scalar(select(HAS_BODY).select_from(events).where(events.c.id == event)):
            raise Impossible("the event's body has been pruned, so it can't be replayed")
    return False


def discard(database: Database, ids: Sequence[int], operator: str) -> int:
    """Takes dead and quarantined events off the queue. They can still be replayed."""
    statement = update(events).where(in_ids(events.c.id, integers(ids)), DISCARDABLE).returning(events.c.id)
    with database.write() as connection:
        discarded = connection.scalars(statement.values(status=Status.DISCARDED, processed_at=NOW)).all()
        record(connection, discarded, "discard", operator)
    return len(discarded)


def discard_one(database: Database, event: int, operator: str) -> None:
    if not discard(database, [event], operator):
        with database.connect() as connection:
            status = connection.scalar(select(events.c.status).where(events.c.id == event))
        if status != Status.DISCARDED:
            raise Impossible(f"only dead and quarantined events can be discarded, and this one is {status}")


def pause(inbox: Inbox, source: str, operator: str) -> None:
    """Pauses a source. Its deliveries are still stored and acknowledged, and its events wait."""
    _check_source(inbox, source)
    hold(inbox.database, source, operator)


def resume(inbox: Inbox, source: str) -> None:
    if not release(inbox.database, source):
        _check_source(inbox, source)


def hold(database: Database, channel: str, operator: str) -> None:
    statement = insert(pauses).values(channel=channel, at=NOW, operator=storable(operator))
    with database.write() as connection:
        connection.execute(statement.on_conflict_do_nothing())


def release(database: Database, channel: str) -> bool:
    """Returns whether it was paused."""
    with database.write() as connection:
        was_paused = connection.execute(delete(pauses).where(pauses.c.channel == storable(channel))).rowcount
    database.wake_relay()
    return bool(was_paused)


def _check_source(inbox: Inbox, source: str) -> None:
    sources = inbox.config_without_secrets.sources
    if source not in sources:
        raise NotFound(f"no source is named {source!r}. {suggest(source, sources)}")


def record(connection: Connection, ids: Iterable[int], action: str, operator: str) -> None:
    connection.execute(
        _RECORD, rows([{"event": each, "action": action, "operator": storable(operator)} for each in ids])
    )
