"""Counts rows by group at a bounded cost: exactly while they are few, and then from a sample."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, Connection, Select, Subquery, bindparam, func, select

from webhook_inbox.operations.selection import Selection

EXACT_UP_TO = 5000
_SLICES = 10


@dataclass
class Group:
    count: float
    is_estimate: bool
    earliest: datetime
    latest: datetime
    newest_id: int


def estimate_counts(
    connection: Connection, selection: Selection, moment: ColumnElement[datetime], *names: ColumnElement[str]
) -> dict[tuple[Any, ...], Group]:
    """Counts the selection's rows, grouped by `names`. An index must give those rows in order."""
    key, rows = selection.table.c.id, selection.in_order(moment, *names)
    newest = selection.in_order(oldest_first=False).limit(1)
    found = connection.execute(_counts(rows.limit(EXACT_UP_TO + 1).subquery())).all()
    groups: dict[tuple[Any, ...], Group] = {}
    if sum(row.rows for row in found) <= EXACT_UP_TO:
        _add(groups, found, 1)
        return groups

    # The start of each slice of the IDs stands for the rest of it.
    size, start = EXACT_UP_TO // _SLICES, min(row.first_id for row in found)
    end = (connection.scalar(newest) or start) + 1
    width = max(-(-(end - start) // _SLICES), 1)
    # The slice's end is tested after the limit. Given both ends, PostgreSQL would read and sort all of it.
    head = rows.where(key >= bindparam("low")).limit(size).subquery()
    sample = _counts(head).where(head.c.id < bindparam("high"))
    newest_in_slice = newest.where(key < bindparam("high"))
    for low in range(start, end, width):
        ends = {"low": low, "high": min(low + width, end)}
        found, weight = connection.execute(sample, ends).all(), 1.0
        if sum(row.rows for row in found) == size:
            first, last = min(row.first_id for row in found), max(row.last_id for row in found)
            top = connection.scalar(newest_in_slice, ends) or last
            weight = max((top - first + 1) / (last - first + 1), 1)
        _add(groups, found, weight)
    return groups


def _counts(rows: Subquery) -> Select[*tuple[Any, ...]]:
    key, moment, *names = rows.c
    figures: list[ColumnElement[Any]] = [
        func.count().label("rows"),
        func.min(key).label("first_id"),
        func.max(key).label("last_id"),
        func.min(moment).label("earliest"),
        func.max(moment).label("latest"),
    ]
    return select(*figures, *names).group_by(*names)


def _add(groups: dict[tuple[Any, ...], Group], found: Sequence[Any], weight: float) -> None:
    for count, _, last_id, earliest, latest, *names in found:
        group = groups.setdefault(tuple(names), Group(0, False, earliest, latest, last_id))
        group.count += count * weight
        group.is_estimate |= weight > 1
        group.earliest, group.latest = min(group.earliest, earliest), max(group.latest, latest)
        group.newest_id = max(group.newest_id, last_id)
