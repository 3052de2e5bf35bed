"""Which events a listing or a bulk action is about."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import ColumnElement, and_, func, select, true

from app.operate.errors import Impossible, NotFound
from app.storage.database import Database
from app.storage.tables import events
from app.text.safety import storable

_PAGE = 500


@dataclass(frozen=True)
class Selection:
    source: str | None = None
    status: str | None = None
    # `*` stands for any run of characters.
    event_type: str | None = None
    event_id: str | None = None
    resource_id: str | None = None
    # Of arrival: from `since`, up to but not including `until`.
    since: datetime | None = None
    until: datetime | None = None

    def condition(self) -> ColumnElement[bool]:
        conditions = [
            events.c[name] == storable(value)
            for name in ("source", "status", "event_id", "resource_id")
            if (value := getattr(self, name)) is not None
        ]
        if self.event_type is not None:
            conditions.append(_matches(storable(self.event_type)))
        if self.since:
            conditions.append(events.c.received_at >= self.since)
        if self.until:
            conditions.append(events.c.received_at < self.until)
        return and_(true(), *conditions)


def _matches(pattern: str) -> ColumnElement[bool]:
    if "*" not in pattern:
        return events.c.event_type == pattern
    escaped = pattern.replace("\\", "\\\\").replace("%", r"\%").replace("_", r"\_")
    return events.c.event_type.like(escaped.replace("*", "%"), escape="\\")


def find_event(database: Database, event_id: str, source: str | None = None) -> int:
    """The row's ID. Raises NotFound, or Impossible if several sources have such an event."""
    query = select(events.c.id, events.c.source).where(Selection(source, event_id=event_id).condition())
    with database.connect() as connection:
        found = connection.execute(query).all()
    if not found:
        raise NotFound(f"no event has the ID {event_id!r}" + (f" in the source {source!r}" if source else ""))
    if len(found) > 1:
        names = ", ".join(sorted(row.source for row in found))
        raise Impossible(f"several sources have an event {event_id!r}: {names}. Name one with --source.")
    return int(found[0].id)


def count(database: Database, condition: ColumnElement[bool]) -> int:
    with database.connect() as connection:
        return connection.execute(select(func.count()).select_from(events).where(condition)).scalar_one()


def pages(database: Database, condition: ColumnElement[bool]) -> Iterator[list[int]]:
    """Row IDs, oldest first, in constant memory. Events that arrive meanwhile are left out."""
    with database.connect() as connection:
        newest = connection.scalar(select(func.max(events.c.id))) or 0
    last = 0
    while True:
        query = select(events.c.id).where(condition, events.c.id > last, events.c.id <= newest)
        with database.connect() as connection:
            page = list(connection.scalars(query.order_by(events.c.id).limit(_PAGE)))
        if not page:
            return
        yield page
        last = page[-1]
