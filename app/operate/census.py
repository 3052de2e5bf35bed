"""Counts rows by group at a bounded cost: exactly while they are few, and then from a sample."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, Connection, Select, func, select

EXACT_UP_TO = 5000
_SLICES = 10


@dataclass
class Group:
    count: float
    is_estimate: bool
    earliest: datetime
    latest: datetime
    newest_id: int


def census(connection: Connection, rows: Select[*tuple[Any, ...]]) -> dict[tuple[Any, ...], Group]:
    """`rows` selects an indexed ID, a time, and then what to group by."""
    key = rows.selected_columns[0]
    found = _count(connection, rows.order_by(key).limit(EXACT_UP_TO + 1))
    groups: dict[tuple[Any, ...], Group] = {}
    if sum(row.rows for row in found) <= EXACT_UP_TO:
        _add(groups, found, 1)
        return groups

    # The start of each slice of the IDs stands for the rest of it.
    size, start = EXACT_UP_TO // _SLICES, min(row.first_id for row in found)
    end = (connection.scalar(rows.with_only_columns(key).order_by(key.desc()).limit(1)) or start) + 1
    width = -(-(end - start) // _SLICES)
    for low in range(start, end, max(width, 1)):
        high = min(low + width, end)
        found = _count(connection, rows.where(key >= low, key < high).order_by(key).limit(size))
        weight = 1.0
        if sum(row.rows for row in found) == size:
            first, last = min(row.first_id for row in found), max(row.last_id for row in found)
            top = connection.scalar(
                rows.with_only_columns(key).where(key < high).order_by(key.desc()).limit(1)
            )
            weight = max(((top or last) - first + 1) / (last - first + 1), 1)
        _add(groups, found, weight)
    return groups


def _count(connection: Connection, rows: Select[*tuple[Any, ...]]) -> Sequence[Any]:
    key, moment, *names = rows.subquery().c
    figures: list[ColumnElement[Any]] = [
        func.count().label("rows"),
        func.min(key).label("first_id"),
        func.max(key).label("last_id"),
        func.min(moment).label("earliest"),
        func.max(moment).label("latest"),
    ]
    return connection.execute(select(*figures, *names).group_by(*names)).all()


def _add(groups: dict[tuple[Any, ...], Group], found: Sequence[Any], weight: float) -> None:
    for count, _, last_id, earliest, latest, *names in found:
        group = groups.setdefault(tuple(names), Group(0, False, earliest, latest, last_id))
        group.count += count * weight
        group.is_estimate |= weight > 1
        group.earliest, group.latest = min(group.earliest, earliest), max(group.latest, latest)
        group.newest_id = max(group.newest_id, last_id)
