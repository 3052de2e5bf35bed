"""What the processes have counted: in all, and over the last hours."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import accumulate
from typing import Literal

from sqlalchemy import Connection, Select, case, func, select

from webhook_inbox.storage.tables import counters
from webhook_inbox.telemetry.counters import ALL_TIME, BUCKET_LABELS, BUCKETS

Period = Literal["1h", "6h", "24h"]
# The minutes in a step, and the steps in the period.
PERIODS: dict[Period, tuple[int, int]] = {"1h": (1, 60), "6h": (5, 72), "24h": (20, 72)}
# What happened within so many minutes counts as happening now.
RECENT_MINUTES = 10


def totals(connection: Connection) -> dict[str, dict[tuple[str, str], float]]:
    """The counters' running totals: by name, then by source and label."""
    found: dict[str, dict[tuple[str, str], float]] = defaultdict(dict)
    for _, name, source, label, value in connection.execute(select(counters).filter_by(minute=ALL_TIME)):
        found[name][source, label] = value
    return found


class Traffic:
    """The counts of a period, in equal steps. The last step is still filling."""

    def __init__(self, connection: Connection, period: Period, now: datetime) -> None:
        self.minutes, self._length = PERIODS[period]
        self._minute = int(now.timestamp()) // 60
        self._first = self._minute // self.minutes - self._length + 1
        self.times = [_time((self._first + step) * self.minutes) for step in range(self._length)]
        # By name: a source, a label, the last minute with any, and their sum.
        self._counts: dict[str, list[tuple[str, str, int, float]]] = defaultdict(list)
        for name, source, label, minute, value in connection.execute(self._query()).all():
            self._counts[name].append((source, label, minute, value))

    def _query(self) -> Select[str, str, str, int, float]:
        minute, series = counters.c.minute, (counters.c.name, counters.c.source, counters.c.label)
        # Histograms are summed over the whole period, and the recent minutes are kept apart.
        part = case(
            (counters.c.name.endswith("_seconds"), 0),
            (minute >= self._minute - RECENT_MINUTES, minute),
            else_=minute // self.minutes,
        )
        query = select(*series, func.max(minute), func.sum(counters.c.value))
        return query.where(minute.between(self._first * self.minutes, self._minute)).group_by(*series, part)

    def _of(self, name: str, source: str | None) -> Iterator[tuple[str, int, int]]:
        for of_source, label, minute, value in self._counts[name]:
            if source in (None, of_source):
                yield label, minute, round(value)

    def series(self, name: str, source: str | None = None) -> dict[str, list[int]]:
        """A count for each step, by label."""
        found: dict[str, list[int]] = defaultdict(lambda: [0] * self._length)
        for label, minute, value in self._of(name, source):
            found[label][minute // self.minutes - self._first] += value
        return dict(found)

    def sums(self, name: str, source: str | None = None, minutes: int | None = None) -> Counter[str]:
        """A counter's sums by label: over the period, or over the last `minutes` (RECENT_MINUTES at most)."""
        found: Counter[str] = Counter()
        for label, minute, value in self._of(name, source):
            if minutes is None or minute >= self._minute - minutes:
                found[label] += value
        return +found

    def sources(self, name: str) -> list[str]:
        return sorted({row[0] for row in self._counts[name]})

    def last_at(self, name: str, source: str, label: str) -> datetime | None:
        """The last minute in which this counter rose."""
        minutes = [minute for each, minute, _ in self._of(name, source) if each == label]
        return _time(max(minutes)) if minutes else None

    def quantile(self, name: str, share: float) -> float | None:
        """The upper bound of the histogram's bucket that holds it; beyond the last bound, that bound."""
        sums = self.sums(name)
        running = list(accumulate(sums[label] for label in BUCKET_LABELS))
        if not running[-1]:
            return None
        reached = (
            bound for bound, count in zip(BUCKETS, running, strict=False) if count >= share * running[-1]
        )
        return next(reached, BUCKETS[-1])


def _time(minute: int) -> datetime:
    return datetime.fromtimestamp(minute * 60, UTC)
