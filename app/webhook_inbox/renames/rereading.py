"""Reads ranked events again under today's lifecycles, to learn which resource each belongs to now."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import msgspec
from msgspec import Struct
from sqlalchemy import ColumnElement, Connection, Row, func, select

from webhook_inbox.providers.source import Source
from webhook_inbox.ranks.lifecycle import RankedEvent, RankKey
from webhook_inbox.renames.rows import lookup
from webhook_inbox.storage.sql import in_ids, integers, one_of
from webhook_inbox.storage.tables import SMALL_BODY, deliveries, events, firsts
from webhook_inbox.text.documents import Malformed

BATCH_ROWS = 1000
_SAMPLE_ROWS = 100
_COLUMNS = """id event_id event_type resource_id sent_resource_id occurred_at delivery_id position lifecycle
resource_attempt state sequence ranked_at"""
_EVENTS = (
    select(*(events.c[name] for name in _COLUMNS.split()), deliveries.c.headers, SMALL_BODY.label("body"))
    .outerjoin_from(events, deliveries, deliveries.c.id == events.c.delivery_id)
    .order_by(events.c.id)
)


class RereadEvent(Struct):
    row: Row[Any]
    # The lifecycle that takes it now, if any.
    lifecycle: str | None
    # None if its body is pruned or unreadable. Then `lifecycle` goes by the event's type alone.
    ranked: RankedEvent | None

    @property
    def old_lifecycle(self) -> str:
        return str(self.row.lifecycle)

    @property
    def has_new_id(self) -> bool:
        return self.ranked is not None and self.ranked.resource_id != self.row.resource_id

    @property
    def as_stored(self) -> RankedEvent:
        row = self.row
        rank_key = RankKey(row.state, row.sequence, row.ranked_at, row.event_id)
        return RankedEvent(row.resource_id, row.resource_attempt, rank_key)


def sample(connection: Connection, source: Source, stored_as: Sequence[str]) -> Iterator[RereadEvent]:
    """The newest events of each type that each lifecycle has ranked. `stored_as` has the source's names."""
    age = func.row_number().over(
        partition_by=(events.c.lifecycle, events.c.event_type), order_by=events.c.id.desc()
    )
    ranked = events.c.source.in_(stored_as) & events.c.lifecycle.is_not(None)
    aged = select(events.c.id, age.label("age")).where(ranked).subquery()
    newest = select(aged.c.id).where(aged.c.age <= _SAMPLE_ROWS).scalar_subquery()
    for batch in batches(connection, source, one_of(events.c.id, newest)):
        yield from batch


def id_changes(sampled: Iterable[RereadEvent], old: str, new: str) -> set[bool]:
    """Whether the events that go from one lifecycle to the other get new resource IDs: none, some or all."""
    return {e.has_new_id for e in sampled if e.ranked and (e.old_lifecycle, e.lifecycle) == (old, new)}


def count_marks_without_bodies(connection: Connection, stored_as: Sequence[str], lifecycle: str) -> int:
    body = lookup(
        events.c.id,
        *(events.c[name] == firsts.c[name] for name in ("resource_id", "source", "lifecycle")),
        lookup(deliveries.c.id, deliveries.c.id == events.c.delivery_id).is_not(None),
    )
    theirs = firsts.c.source.in_(stored_as) & (firsts.c.lifecycle == lifecycle)
    return connection.execute(select(func.count()).where(theirs, body.is_(None))).scalar_one()


def batches(
    connection: Connection, source: Source, which: ColumnElement[bool]
) -> Iterator[list[RereadEvent]]:
    ids = connection.scalars(select(events.c.id).where(which).order_by(events.c.id)).all()
    reader = _Reader(connection, source)
    for start in range(0, len(ids), BATCH_ROWS):
        listed = in_ids(events.c.id, integers(ids[start : start + BATCH_ROWS]))
        yield [reader.read(row) for row in connection.execute(_EVENTS.where(listed)).all()]


class _Reader:
    def __init__(self, connection: Connection, source: Source) -> None:
        self._connection = connection
        self._source = source
        # A batch's items share a body, and parsing it for each would cost the square of its size.
        self._last: tuple[int, list[Any]] = 0, []

    def read(self, row: Any) -> RereadEvent:
        try:
            payload, sent = self._payload(row), row.sent_resource_id or row.resource_id
            for name, lifecycle in self._source.lifecycles.items():
                if ranked := lifecycle.read(payload, row.event_id, row.event_type, sent, row.occurred_at):
                    return RereadEvent(row, name, ranked)
        except Malformed:
            return RereadEvent(row, self._by_type(row), None)
        return RereadEvent(row, None, None)

    def _payload(self, row: Row[Any]) -> Any:
        if self._last[0] != row.delivery_id:
            stored = select(deliveries.c.body).filter_by(id=row.delivery_id)
            body = row.body or (row.headers and self._connection.scalar(stored))
            if not body:
                raise Malformed("its body has been pruned")
            self._last = row.delivery_id, self._source.payloads(bytes(body), msgspec.json.decode(row.headers))
        if (row.position or 0) >= len(self._last[1]):
            raise Malformed("the source no longer reads its body as the same batch")
        return self._last[1][row.position or 0]

    def _by_type(self, row: Row[Any]) -> str | None:
        """No `when` can be tried, so a lifecycle with one takes nothing from another that is still there."""
        lifecycles = self._source.lifecycles
        for name, each in lifecycles.items():
            if row.event_type in each.events and (
                not each.when or name == row.lifecycle or row.lifecycle not in lifecycles
            ):
                return name
        return None
