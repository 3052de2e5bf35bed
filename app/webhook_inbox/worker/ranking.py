"""The resources of one transaction: their greatest events and `first` marks, read once and written once."""

from collections.abc import Sequence
from typing import Any

from msgspec import Struct
from sqlalchemy import and_, bindparam, select

from webhook_inbox.ranks.lifecycle import RankKey
from webhook_inbox.ranks.order import compare, greatest
from webhook_inbox.storage.sql import NOW, Writes, insert_json_rows, json_rows, rows
from webhook_inbox.storage.tables import events, firsts, resources
from webhook_inbox.storage.transactions.connection import Query, Rows, WorkerConnection
from webhook_inbox.worker.jobs import Job

# Resource ID, source, lifecycle, and then a payment attempt or a handler.
Key = tuple[str, ...]


class RankResult(Struct, frozen=True):
    """Where an event stands among its resource's events."""

    outcome: str
    decided_by: str | None
    previous_state: str | None
    # The resource's greatest event, this one considered.
    head: RankKey
    # An edit of the rank table has changed the state, whatever this event does.
    is_recounted: bool = False


class _Head(Struct):
    rank_key: RankKey
    table_hash: int


_KEYS = json_rows(resources.c.resource_id, resources.c.source)
_HEADS = select(*list(resources.c)[:-1]).join_from(
    _KEYS,
    resources,
    and_(resources.c.resource_id == _KEYS.c.resource_id, resources.c.source == _KEYS.c.source),
)
_FIRSTS = select(*firsts.primary_key).join_from(
    _KEYS, firsts, and_(firsts.c.resource_id == _KEYS.c.resource_id, firsts.c.source == _KEYS.c.source)
)
_INSERT_HEADS = insert_json_rows(*list(resources.c)[:-1], updated_at=NOW)
_SAVE_HEADS = _INSERT_HEADS.on_conflict_do_update(
    index_elements=list(resources.primary_key),
    set_={
        column.name: _INSERT_HEADS.excluded[column.name] for column in resources.c if not column.primary_key
    },
)
_SAVE_FIRSTS = insert_json_rows(*firsts.c)
_RANK_KEYS = select(events.c.state, events.c.sequence, events.c.ranked_at, events.c.event_id).where(
    *(events.c[column.name] == bindparam(column.name) for column in resources.primary_key),
    events.c.id != bindparam("but"),
)


def queries(jobs: Sequence[Job]) -> tuple[tuple[Query, ...], dict[str, Any]]:
    """What a `Ranking` of these events is made from: queries to run under the locks, and their parameters."""
    ranked = {(job.ranked.resource_id, job.event.source) for job in jobs if job.ranked}
    if not ranked:
        return (), {}
    has_first = any(each.settings.on == "first" for job in jobs for each in job.handlers + job.state_filtered)
    keys = rows([{"resource_id": resource_id, "source": source} for resource_id, source in ranked])
    return (_HEADS, _FIRSTS) if has_first else (_HEADS,), keys


class Ranking:
    def __init__(self, connection: WorkerConnection, heads: Rows = (), first_marks: Rows = ()) -> None:
        self._connection = connection
        self._heads: dict[Key, _Head] = {tuple(row[:4]): _Head(RankKey(*row[4:8]), row[8]) for row in heads}
        self._firsts: set[Key] = set(map(tuple, first_marks))
        self._moved: dict[Key, _Head] = {}
        self._new_firsts: list[dict[str, Any]] = []
        # Events of this transaction, whose rows are not written yet.
        self._recorded: list[tuple[Key, RankKey]] = []

    def of(self, job: Job) -> RankResult | None:
        """Ranks an event; None if it has no lifecycle. Nothing changes until `record`."""
        if job.lifecycle is None or job.ranked is None:
            return None
        event, rank_key = job.event, job.ranked.rank_key
        key = _key(job, job.ranked.resource_attempt)
        head = self._greatest_so_far(job, key)
        comparison = compare(job.lifecycle, rank_key, head)
        winner = head if head and comparison.outcome == "stale" else rank_key
        if head == rank_key and event.outcome and event.outcome != "stale":
            # A replay of the greatest event: what it did the first time still stands.
            return RankResult(event.outcome, event.decided_by, event.previous_state, winner)
        if head is None:
            return RankResult(comparison.outcome, comparison.decided_by, None, winner)
        is_recounted = head.state != self._heads[key].rank_key.state
        return RankResult(comparison.outcome, comparison.decided_by, head.state, winner, is_recounted)

    def _greatest_so_far(self, job: Job, key: Key) -> RankKey | None:
        assert job.lifecycle and job.ranked
        head = self._heads.get(key)
        if head is None:
            return None
        reread = head.rank_key.event_id == job.event.event_id and head.rank_key != job.ranked.rank_key
        if head.table_hash == job.lifecycle.table_hash and not reread:
            return head.rank_key
        # The table has been edited, or the greatest event now reads differently: count again.
        others = dict(zip(resources.primary_key.columns.keys(), key, strict=True), but=job.event.id)
        stored = [RankKey(*row) for row in self._connection.read(_RANK_KEYS, others)]
        recorded = [rank_key for its_key, rank_key in self._recorded if its_key == key]
        rank_keys = list({rank_key.event_id: rank_key for rank_key in [*stored, *recorded]}.values())
        # The stored head counts too, since its receipt may have been pruned.
        return greatest(job.lifecycle, rank_keys if reread else [head.rank_key, *rank_keys])

    def has_run_first(self, job: Job, handler: str) -> bool:
        return _key(job, handler) in self._firsts

    def record(self, job: Job, rank: RankResult, first_handlers: Sequence[str]) -> None:
        assert job.lifecycle and job.ranked
        key, head = _key(job, job.ranked.resource_attempt), _Head(rank.head, job.lifecycle.table_hash)
        self._recorded.append((key, job.ranked.rank_key))
        if self._heads.get(key) != head:
            self._heads[key] = self._moved[key] = head
        for handler in first_handlers:
            key = _key(job, handler)
            self._firsts.add(key)
            self._new_firsts.append(dict(zip(firsts.c.keys(), (*key, job.event.event_id), strict=True)))

    def write(self, writes: Writes) -> None:
        if self._moved:
            heads = [
                {
                    "resource_id": key[0],
                    "source": key[1],
                    "lifecycle": key[2],
                    "resource_attempt": key[3],
                    "state": head.rank_key.state,
                    "sequence": head.rank_key.sequence,
                    "ranked_at": head.rank_key.occurred_at,
                    "event_id": head.rank_key.event_id,
                    "edition": head.table_hash,
                }
                for key, head in self._moved.items()
            ]
            writes.execute(_SAVE_HEADS, rows(heads))
        if self._new_firsts:
            writes.execute(_SAVE_FIRSTS, rows(self._new_firsts))


def _key(job: Job, last: str) -> Key:
    assert job.ranked and job.lifecycle_name
    return job.ranked.resource_id, job.event.source, job.lifecycle_name, last
