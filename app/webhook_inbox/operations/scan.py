"""Walks a selection in steps of bounded cost, however many events are stored and however few match.

Every index on the events slows ingest, so this needs none of its own: row IDs rise with arrival time.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta

from sqlalchemy import ColumnElement, Connection, bindparam, func, select, true

from webhook_inbox.operations.selection import Selection
from webhook_inbox.storage.database import Database

# The most rows that one step looks at.
WINDOW = 40_000
# How far the order of IDs may differ from that of arrival: a commit's wait, and the hosts' clocks.
DISORDER = timedelta(seconds=15)

_CLOSE_ENOUGH = 256


@dataclass(frozen=True)
class Span:
    """Row IDs from `first` to `last`, both included."""

    first: int = 0
    last: int = 2**63 - 1

    def __bool__(self) -> bool:
        return self.first <= self.last

    def condition(self, selection: Selection) -> ColumnElement[bool]:
        return selection.table.c.id.between(self.first, self.last)


EVERYTHING = Span()


def span_of(database: Database, selection: Selection, within: Span = EVERYTHING) -> Span:
    """The range of row IDs that holds every stored row of the selection."""
    ends = select(*(select(end(selection.table.c.id)).scalar_subquery() for end in (func.min, func.max)))
    with database.connect() as connection:
        lowest, highest = connection.execute(ends).one()
        first, last = max(within.first, lowest or 1), min(within.last, highest or 0)
        if selection.since and not selection.names_an_id:
            first = _bisect(connection, selection, Span(first, last), selection.since, DISORDER).first
        if selection.until and not selection.names_an_id:
            last = _bisect(connection, selection, Span(first, last), selection.until, -DISORDER).last
    return Span(first, last)


def _bisect(
    connection: Connection, selection: Selection, span: Span, moment: datetime, margin: timedelta
) -> Span:
    # The earliest of a few, since a row that replaced a twin has an old ID and a new time.
    key = selection.table.c.id
    neighbours = select(selection.arrival).where(key >= bindparam("id")).order_by(key).limit(8).subquery()
    arrival_near = select(func.min(*neighbours.c))
    while span.last - span.first > _CLOSE_ENOUGH:
        middle = (span.first + span.last) // 2
        arrival = connection.scalar(arrival_near, {"id": middle})
        is_before = arrival is not None and arrival + margin < moment
        span = Span(middle, span.last) if is_before else Span(span.first, middle)
    return span


def steps(
    database: Database,
    selection: Selection,
    span: Span,
    most: int,
    *,
    oldest_first: bool = False,
    also: ColumnElement[bool] | None = None,
) -> Iterator[tuple[list[int], Span]]:
    """Each step gives at most `most` row IDs, perhaps none, and the span still to be looked at."""
    matching = selection.in_order(oldest_first=oldest_first).where(true() if also is None else also)
    while span:
        with database.connect() as connection:
            edge = _window_edge(connection, selection, span, oldest_first)
            window = Span(span.first, edge) if oldest_first else Span(edge, span.last)
            query = matching.where(window.condition(selection)).limit(most)
            ids = list(connection.scalars(query))
        reached = ids[-1] if len(ids) == most else edge
        span = Span(reached + 1, span.last) if oldest_first else Span(span.first, reached - 1)
        yield ids, span


def _window_edge(connection: Connection, selection: Selection, span: Span, oldest_first: bool) -> int:
    far_end = span.last if oldest_first else span.first
    if selection.names_an_id or span.last - span.first < WINDOW:
        return far_end
    if selection.status is None:
        return span.first + WINDOW if oldest_first else span.last - WINDOW
    # The index on the status skips all other rows, so only those that have it count.
    query = selection.by_index().in_order(oldest_first=oldest_first).where(span.condition(selection))
    edge: int | None = connection.scalar(query.offset(WINDOW).limit(1))
    return edge or far_end
