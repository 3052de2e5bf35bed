"""What is stored, what waits, and which processes are alive."""

from datetime import datetime

from sqlalchemy import Connection, func, select

from webhook_inbox.operations.estimates import Group, estimate_counts
from webhook_inbox.operations.events import Record
from webhook_inbox.operations.selection import Selection
from webhook_inbox.storage.database import Database
from webhook_inbox.storage.sql import NOW, after
from webhook_inbox.storage.tables import Status, events, heartbeats, outbox, pauses
from webhook_inbox.telemetry.heartbeat import HEARTBEAT_SECONDS

WAITING = (Status.RECEIVED, Status.FAILED)
HELD = (Status.DEAD, Status.QUARANTINED)
ROLES = ("web", "relay", "worker")

# When it arrived, or was last replayed.
_QUEUED_AT = func.coalesce(
    select(outbox.c.queued_at)
    .where(outbox.c.event == events.c.id, outbox.c.destination == "")
    .scalar_subquery(),
    events.c.received_at,
)


def stats(database: Database) -> Record:
    """Counts events by status. The counts are exact, so this reads an index entry for every stored event."""
    counts = [select(func.count()).where(events.c.status == status).scalar_subquery() for status in Status]
    with database.connect() as connection:
        by_status = zip(Status, connection.execute(select(*counts)).one(), strict=True)
        waiting = [group for status in WAITING for group in unfinished(connection, status).values()]
        oldest = min((group.earliest for group in waiting), default=None)
        return {
            "events": {status.value: count for status, count in sorted(by_status) if count},
            "oldest_unprocessed_seconds": age(oldest, now(connection)),
            "paused": paused(connection),
        }


def unfinished(connection: Connection, status: Status) -> dict[str, Group]:
    """The events in one of the WAITING or HELD statuses, by source."""
    since = _QUEUED_AT if status in WAITING else events.c.received_at
    groups = estimate_counts(connection, Selection(status=status), since.label("since"), events.c.source)
    return {source: group for (source,), group in groups.items()}


def now(connection: Connection) -> datetime:
    return connection.execute(select(NOW)).scalar_one()


def age(moment: datetime | None, now: datetime) -> float:
    return max(round((now - moment).total_seconds(), 3), 0) if moment else 0


def paused(connection: Connection) -> list[str]:
    return list(connection.scalars(select(pauses.c.channel).order_by(pauses.c.channel)))


def processes(connection: Connection) -> dict[str, int]:
    """How many of each role have been heard from lately."""
    query = select(heartbeats.c.role, func.count()).where(
        heartbeats.c.seen_at > after(-4 * HEARTBEAT_SECONDS)
    )
    alive = connection.execute(query.group_by(heartbeats.c.role))
    return dict.fromkeys(ROLES, 0) | dict(alive.all())


def by_source(connection: Connection, configured: list[str]) -> dict[str, Record]:
    """Each source's unfinished events. A source that is no longer configured is there while it has any."""
    found = {status: unfinished(connection, status) for status in (*WAITING, *HELD)}
    moment, held_back = now(connection), paused(connection)
    sources = {}
    for name in dict.fromkeys([*configured, *(name for groups in found.values() for name in groups)]):
        groups = {status: found[status][name] for status in found if name in found[status]}
        waiting_since = [groups[status].earliest for status in WAITING if status in groups]
        untried = groups.get(Status.RECEIVED)
        sources[name] = {
            "paused": name in held_back,
            "events": {
                status.value: round(groups[status].count) if status in groups else 0 for status in found
            },
            "is_estimate": any(group.is_estimate for group in groups.values()),
            "oldest_unprocessed_seconds": age(min(waiting_since, default=None), moment),
            "oldest_untried_seconds": age(untried.earliest if untried else None, moment),
        }
    return sources
