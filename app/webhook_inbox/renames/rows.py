"""Statements that every kind of rename needs. Where both names have a row, they keep the new name's."""

from collections.abc import Iterable
from typing import Any

from sqlalchemy import (
    Column,
    ColumnElement,
    Connection,
    ScalarSelect,
    and_,
    delete,
    literal,
    select,
    update,
)
from sqlalchemy.dialects.postgresql import insert

from webhook_inbox.ranks.lifecycle import Lifecycle, RankedEvent, RankKey
from webhook_inbox.ranks.order import greatest
from webhook_inbox.storage.sql import NOW, insert_json_rows, json_rows, rows
from webhook_inbox.storage.tables import events, forwards, pauses, resources

_KEYS = json_rows(*resources.primary_key)
_HEADS = select(resources).join_from(_KEYS, resources, and_(*(resources.c[c.name] == c for c in _KEYS.c)))
_INSERT_HEADS = insert_json_rows(*list(resources.c)[:-1], updated_at=NOW)
_SAVE_HEADS = _INSERT_HEADS.on_conflict_do_update(
    index_elements=list(resources.primary_key),
    set_={each.name: _INSERT_HEADS.excluded[each.name] for each in resources.c if not each.primary_key},
)


def lookup(column: Any, *conditions: ColumnElement[bool]) -> ScalarSelect[Any]:
    """The column of a row that matches the outer statement's, or NULL.

    Unlike EXISTS or IN, it is never made into a join. PostgreSQL's statistics know nothing of a new name,
    and the join that it then picks takes the square of the rows.
    """
    return select(column).where(*conditions).correlate_except(column.table).limit(1).scalar_subquery()


def has_counterpart(column: Column[Any], name: str, key: Iterable[Column[Any]] = ()) -> ColumnElement[bool]:
    """Whether a row has the same key, which is the primary key by default, but `name` in this column."""
    other = column.table.alias().c
    same = [other[each.name] == each for each in key or column.table.primary_key if each is not column]
    return lookup(other[column.name], other[column.name] == name, *same).is_not(None)


def source_of(event: Column[int]) -> ScalarSelect[str]:
    return lookup(events.c.source, events.c.id == event)


def rename(
    connection: Connection,
    column: Column[Any],
    old: str,
    new: str,
    *conditions: ColumnElement[bool],
    key: Iterable[Column[Any]] = (),
) -> None:
    """For a column that is part of a unique key."""
    theirs = and_(column == old, *conditions)
    connection.execute(delete(column.table).where(theirs, has_counterpart(column, new, key)))
    connection.execute(update(column.table).where(theirs).values({column: new}))


def copy_pause(connection: Connection, old: str, new: str) -> None:
    paused = select(literal(new), pauses.c.at, pauses.c.operator).where(pauses.c.channel == old)
    connection.execute(insert(pauses).from_select(list(pauses.c), paused).on_conflict_do_nothing())


def keep_webhook_ids(connection: Connection, *conditions: ColumnElement[bool]) -> None:
    """A forward's `webhook-id` is made from its source's and destination's names, and must not change."""
    connection.execute(
        update(forwards)
        .where(forwards.c.first_names.is_(None), *conditions)
        .values(first_names=source_of(forwards.c.event) + "\n" + forwards.c.destination)
    )


def head_of(row: Any) -> RankedEvent:
    """Of a row of webhook_resources."""
    rank_key = RankKey(row.state, row.sequence, row.ranked_at, row.event_id)
    return RankedEvent(row.resource_id, row.resource_attempt, rank_key)


def merge_heads(
    connection: Connection, source: str, name: str, lifecycle: Lifecycle, ranked: Iterable[RankedEvent]
) -> None:
    """Gives each resource the greatest of these events and of the one that it has."""
    rivals: dict[tuple[str, str], list[RankKey]] = {}
    for each in ranked:
        rivals.setdefault((each.resource_id, each.resource_attempt), []).append(each.rank_key)
    keys = [
        {"resource_id": resource_id, "source": source, "lifecycle": name, "resource_attempt": attempt}
        for resource_id, attempt in rivals
    ]
    for head in map(head_of, connection.execute(_HEADS, rows(keys))):
        rivals[head.resource_id, head.resource_attempt].append(head.rank_key)
    heads = [
        key
        | {
            "state": winner.state,
            "sequence": winner.sequence,
            "ranked_at": winner.occurred_at,
            "event_id": winner.event_id,
            "edition": lifecycle.table_hash,
        }
        for key, rank_keys in zip(keys, rivals.values(), strict=True)
        if (winner := greatest(lifecycle, rank_keys))
    ]
    connection.execute(_SAVE_HEADS, rows(heads))
