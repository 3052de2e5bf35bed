"""The inbox at a glance."""

from sqlalchemy import func, select

from app.operate.events import Record
from app.storage.database import Database
from app.storage.sql import NOW
from app.storage.tables import events, outbox, pauses


def stats(database: Database) -> Record:
    with database.connect() as connection:
        by_status = connection.execute(select(events.c.status, func.count()).group_by(events.c.status)).all()
        oldest, now = connection.execute(
            select(func.min(outbox.c.queued_at), NOW).where(outbox.c.destination == "")
        ).one()
        paused = connection.scalars(select(pauses.c.channel).order_by(pauses.c.channel)).all()
    return {
        "events": dict(sorted(map(tuple, by_status))),
        "oldest_unprocessed_seconds": round((now - oldest).total_seconds(), 3) if oldest else 0,
        "paused": paused,
    }
