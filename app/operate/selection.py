"""Which events a listing or a bulk action is about."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from sqlalchemy import ColumnElement, Text, and_, func, select, true

from app.operate.errors import Impossible, NotFound
from app.operate.substrings import position
from app.storage.database import Database
from app.storage.tables import events
from app.text.documents import Malformed, parse_time
from app.text.safety import storable

_PAGE = 500
_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days"}

_ERROR = func.replace(func.substr(events.c.last_error, 1, 100), "\n", ":", type_=Text) + ":"
# Why an event is held: the reason for its quarantine, or its error up to the first colon.
CAUSE = func.coalesce(
    events.c.reason, func.nullif(func.substr(_ERROR, 1, position(_ERROR, ":") - 1), ""), events.c.status
)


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
    cause: str | None = None
    # An event's ID or a resource's.
    any_id: str | None = None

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
        if self.cause is not None:
            conditions.append(CAUSE.in_([storable(self.cause)]))
        if self.any_id is not None:
            wanted = storable(self.any_id)
            conditions.append((events.c.event_id == wanted) | (events.c.resource_id == wanted))
        return and_(true(), *conditions)

    @property
    def names_an_id(self) -> bool:
        return (self.event_id, self.resource_id, self.any_id) != (None, None, None)


def _matches(pattern: str) -> ColumnElement[bool]:
    if "*" not in pattern:
        return events.c.event_type == pattern
    escaped = pattern.replace("\\", "\\\\").replace("%", r"\%").replace("_", r"\_")
    return events.c.event_type.like(escaped.replace("*", "%"), escape="\\")


def parse_moment(text: str | None) -> datetime | None:
    """A time, or an age such as 15m. Raises Malformed."""
    if text and (ago := re.fullmatch(r"([0-9]{1,5})([smhd])", text)):
        return datetime.now(UTC) - timedelta(**{_UNITS[ago[2]]: int(ago[1])})
    try:
        return parse_time(text)
    except Malformed:
        raise Malformed(
            "write a time such as 2027-01-31T12:00:00Z, or an age such as 15m, 2h or 7d"
        ) from None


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


def count(database: Database, condition: ColumnElement[bool], most: int | None = None) -> int:
    matching = select(events.c.id).where(condition).limit(most).subquery()
    with database.connect() as connection:
        return connection.execute(select(func.count()).select_from(matching)).scalar_one()


def newest_id(database: Database) -> int:
    with database.connect() as connection:
        return connection.scalar(select(func.max(events.c.id))) or 0


def pages(database: Database, condition: ColumnElement[bool]) -> Iterator[list[int]]:
    """Row IDs, oldest first, in constant memory. Events that arrive meanwhile are left out."""
    newest, last = newest_id(database), 0
    while True:
        query = select(events.c.id).where(condition, events.c.id > last, events.c.id <= newest)
        with database.connect() as connection:
            page = list(connection.scalars(query.order_by(events.c.id).limit(_PAGE)))
        if not page:
            return
        yield page
        last = page[-1]
