"""Which events, or forwards, a listing or a bulk action is about."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import Any, ClassVar

from sqlalchemy import ColumnElement, FromClause, Select, Table, Text, and_, func, select, true

from webhook_inbox.operations.errors import Impossible, NotFound
from webhook_inbox.operations.substrings import fits, position
from webhook_inbox.storage.database import Database
from webhook_inbox.storage.tables import events, forwards
from webhook_inbox.text.documents import Malformed, parse_time
from webhook_inbox.text.safety import storable

_PAGE = 500
_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days"}


def _up_to_colon(error: ColumnElement[str]) -> ColumnElement[str]:
    line = func.replace(func.substr(error, 1, 100), "\n", ":", type_=Text) + ":"
    return func.nullif(func.substr(line, 1, position(line, ":") - 1), "")


@dataclass(frozen=True)
class Selection:
    noun: ClassVar[str] = "event"
    # The table whose rows are chosen, and all that the conditions may read.
    table: ClassVar[Table] = events
    joined: ClassVar[FromClause] = events
    # The table's IDs rise with it.
    arrival: ClassVar[ColumnElement[datetime]] = events.c.received_at
    # Why a row is held: the reason for its quarantine, or its error up to the first colon.
    held_for: ClassVar[ColumnElement[str]] = func.coalesce(
        events.c.reason, _up_to_colon(events.c.last_error), events.c.status
    )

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
            for name in ("source", "event_id", "resource_id")
            if (value := getattr(self, name)) is not None
        ]
        if self.status is not None:
            conditions.append(self.table.c.status == storable(self.status))
        if self.event_type is not None:
            conditions.append(_matches(storable(self.event_type)))
        if self.since:
            conditions.append(self.arrival >= self.since)
        if self.until:
            conditions.append(self.arrival < self.until)
        if self.cause is not None:
            conditions.append(self.held_for == self._stored_cause(self.cause))
        if self.any_id is not None:
            wanted = storable(self.any_id)
            conditions.append((events.c.event_id == wanted) | (events.c.resource_id == wanted))
        return and_(true(), *conditions)

    def _stored_cause(self, cause: str) -> Any:
        """The queue writes a cause that it can't show in full as `… (like #ID)`."""
        if like := re.search(r" \(like #([0-9]{1,18})\)$", cause):
            example = select(self.held_for).where(self.table.c.id == int(like[1]))
            return example.correlate(None).scalar_subquery()
        return storable(cause)

    def in_order(self, *columns: ColumnElement[Any], oldest_first: bool = True) -> Select[*tuple[Any, ...]]:
        """Selects the chosen rows' IDs, and these columns, by ID."""
        keys, condition = [self.table.c.id], self.condition()
        if self.is_indexed_in_order:
            # Given `status = …`, PostgreSQL may walk the primary key, past every old row, to reach a backlog.
            # Given a list, it must sort by status too, and only the index on the status does that.
            keys.insert(0, self.table.c.status)
            condition = replace(self, status=None).condition() & keys[0].in_([self.status] * 2)
        query = select(self.table.c.id, *columns).select_from(self.joined).where(condition)
        return query.order_by(*(key if oldest_first else key.desc() for key in keys))

    def by_index(self) -> "Selection":
        """This selection with only the filters that the index on the status answers."""
        return Selection(status=self.status)

    @property
    def is_indexed_in_order(self) -> bool:
        return self.status is not None and not self.names_an_id

    @property
    def names_an_id(self) -> bool:
        return (self.event_id, self.resource_id, self.any_id) != (None, None, None)

    @property
    def is_everything(self) -> bool:
        return self == type(self)()

    @classmethod
    def ids(cls) -> Select[int]:
        return select(cls.table.c.id).select_from(cls.joined)


@dataclass(frozen=True)
class ForwardSelection(Selection):
    """The status, the cause and the times are the forward's own; the other filters are on its event."""

    noun = "forward"
    table = forwards
    # An outer join, which the databases skip when no condition reads the event.
    joined = forwards.outerjoin(events, events.c.id == forwards.c.event)
    arrival = forwards.c.queued_at
    held_for = func.coalesce(_up_to_colon(forwards.c.last_error), forwards.c.status)

    destination: str | None = None

    def by_index(self) -> Selection:
        return ForwardSelection(status=self.status, destination=self.destination)

    @property
    def is_indexed_in_order(self) -> bool:
        return super().is_indexed_in_order and self.destination is not None

    def condition(self) -> ColumnElement[bool]:
        if self.destination is None:
            return super().condition()
        return super().condition() & (forwards.c.destination == storable(self.destination))


def _matches(pattern: str) -> ColumnElement[bool]:
    return fits(events.c.event_type, pattern) if "*" in pattern else events.c.event_type == pattern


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


def count(
    database: Database,
    condition: ColumnElement[bool],
    most: int | None = None,
    of: type[Selection] = Selection,
) -> int:
    matching = of.ids().where(condition).limit(most).subquery()
    with database.connect() as connection:
        return connection.execute(select(func.count()).select_from(matching)).scalar_one()


def newest_id(database: Database, of: type[Selection] = Selection) -> int:
    with database.connect() as connection:
        return connection.scalar(select(func.max(of.table.c.id))) or 0


def pages(
    database: Database, condition: ColumnElement[bool], of: type[Selection] = Selection
) -> Iterator[list[int]]:
    """Row IDs, oldest first, in constant memory. Rows that are made meanwhile are left out."""
    key, newest, last = of.table.c.id, newest_id(database, of), 0
    while True:
        query = of.ids().where(condition, key > last, key <= newest)
        with database.connect() as connection:
            page = list(connection.scalars(query.order_by(key).limit(_PAGE)))
        if not page:
            return
        yield page
        last = page[-1]
