"""Moves resources' states and `first` marks to the lifecycle, and the IDs, that their events have now."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from sqlalchemy import Connection, Row, Select, delete, exists, select, update

from webhook_inbox.config.file import Config
from webhook_inbox.providers.source import Source
from webhook_inbox.ranks.lifecycle import RankedEvent
from webhook_inbox.renames import rereading, rows
from webhook_inbox.renames.record import Rename
from webhook_inbox.renames.rereading import RereadEvent
from webhook_inbox.storage import sql
from webhook_inbox.storage.tables import events, firsts, forwards, resources
from webhook_inbox.telemetry.log import log

_RANK = ("resource_id", "sent_resource_id", "lifecycle", "resource_attempt", "state", "sequence", "ranked_at")
_CHANGES = sql.json_rows(events.c.id, *(events.c[name] for name in _RANK))
_UPDATE_EVENTS = update(events).where(events.c.id == _CHANGES.c.id).values({n: _CHANGES.c[n] for n in _RANK})
_UPDATE_CHAINS = (
    update(forwards).where(forwards.c.event == _CHANGES.c.id).values(chain=_CHANGES.c.resource_id)
)
_ADD_MARKS = sql.insert_json_rows(*firsts.c).on_conflict_do_nothing()
_HEAD_HAS_RECEIPT = rows.lookup(
    events.c.id, events.c.event_id == resources.c.event_id, events.c.source == resources.c.source
).is_not(None)


def move(connection: Connection, config: Config, rename: Rename, *, is_last: bool) -> None:
    """Several lifecycles may share out an old one's events. What is left of it goes with the last."""
    source = config.sources[rename.source]
    if rename.needs_rereading or not is_last:
        _Carrier(connection, source, rename.old, rename.new).carry(is_last)
        return
    for table in (firsts, resources):
        rows.rename(connection, table.c.lifecycle, rename.old, rename.new, table.c.source == source.name)
    ranked = update(events).filter_by(source=source.name, lifecycle=rename.old)
    connection.execute(ranked.values(lifecycle=rename.new))


class _Carrier:
    def __init__(self, connection: Connection, source: Source, old: str, new: str) -> None:
        self._connection = connection
        self._source = source
        self._old, self._new = old, new
        # Under one name, an old ID could be taken for a new one. No real name has a space.
        self._stored_as = f"old {old}" if old == new else old
        self._stays = old != new and old in source.lifecycles
        self._its_events = (events.c.source == source.name) & (events.c.lifecycle == old)
        self._its_marks, self._its_heads = (
            (table.c.source == source.name) & (table.c.lifecycle == self._stored_as)
            for table in (firsts, resources)
        )
        # What can't be read again keeps its ID, unless those that can show that IDs are of another kind now.
        sample = rereading.sample(connection, source, [source.name])
        self._keeps_ids = rereading.id_changes(sample, old, new) != {True}

    def carry(self, is_last: bool) -> None:
        connection, name = self._connection, self._source.name
        if self._stored_as != self._old:
            for table in (firsts, resources):
                rows.rename(connection, table.c.lifecycle, self._old, self._stored_as, table.c.source == name)
        self._carry_marks()
        for batch in rereading.batches(connection, self._source, self._its_events):
            self._carry_events(batch)
        if self._keeps_ids:
            self._carry_pruned_heads()
        if self._stays:
            event = rows.lookup(
                events.c.id, self._its_events, events.c.resource_id == resources.c.resource_id
            )
            connection.execute(delete(resources).where(self._its_heads, _HEAD_HAS_RECEIPT, event.is_(None)))
        elif is_last:
            connection.execute(delete(firsts).where(self._its_marks))
            connection.execute(delete(resources).where(self._its_heads))

    def _carry_marks(self) -> None:
        """A mark follows the event that made it, so if a resource splits, only that part has it."""
        its_mark = rows.lookup(
            firsts.c.handler, firsts.c.resource_id == events.c.resource_id, self._its_marks
        )
        by_event: dict[str, str] = {}
        by_resource: dict[str, set[str]] = {}
        for batch in rereading.batches(
            self._connection, self._source, self._its_events & its_mark.is_not(None)
        ):
            for each in batch:
                if each.ranked and each.lifecycle == self._new:
                    by_event[each.row.event_id] = each.ranked.resource_id
                    by_resource.setdefault(each.row.resource_id, set()).add(each.ranked.resource_id)
        lost = 0
        for marks in self._in_batches(select(firsts).where(self._its_marks)):
            carried = []
            for mark in marks:
                if mark.event_id in by_event:
                    ids = {by_event[mark.event_id]}
                else:
                    ids = by_resource.get(mark.resource_id, {mark.resource_id} if self._keeps_ids else set())
                carried += [mark._asdict() | {"resource_id": each, "lifecycle": self._new} for each in ids]
                lost += not ids
            self._connection.execute(_ADD_MARKS, sql.rows(carried))
        if lost:
            problem = f"`first` marks of {self._old} with no body to read an ID in {self._new} from: {lost}"
            log("error", role="worker", source=self._source.name, error=problem)

    def _carry_events(self, batch: list[RereadEvent]) -> None:
        moved = [
            (each.row, each.ranked or each.as_stored)
            for each in batch
            if each.lifecycle == self._new and (each.ranked or self._keeps_ids)
        ]
        changes = sql.rows([self._event_row(row, ranked) for row, ranked in moved])
        self._connection.execute(_UPDATE_EVENTS, changes)
        self._connection.execute(_UPDATE_CHAINS, changes)
        self._merge_heads(ranked for _, ranked in moved)

    def _carry_pruned_heads(self) -> None:
        """While the old lifecycle still ranks some events, there is no telling whose these states are."""
        if not (self._stays and self._connection.scalar(select(exists().where(self._its_events)))):
            for heads in self._in_batches(select(resources).where(self._its_heads, ~_HEAD_HAS_RECEIPT)):
                self._merge_heads(map(rows.head_of, heads))

    def _event_row(self, row: Row[Any], ranked: RankedEvent) -> dict[str, Any]:
        sent, rank_key = row.sent_resource_id or row.resource_id, ranked.rank_key
        return {
            "id": row.id,
            "resource_id": ranked.resource_id,
            "sent_resource_id": None if sent == ranked.resource_id else sent,
            "lifecycle": self._new,
            "resource_attempt": ranked.resource_attempt,
            "state": rank_key.state,
            "sequence": rank_key.sequence,
            "ranked_at": rank_key.occurred_at,
        }

    def _merge_heads(self, ranked: Iterable[RankedEvent]) -> None:
        source = self._source
        rows.merge_heads(self._connection, source.name, self._new, source.lifecycles[self._new], ranked)

    def _in_batches(self, query: Select[Any]) -> Iterator[Sequence[Row[Any]]]:
        return self._connection.execute(query).partitions(rereading.BATCH_ROWS)
