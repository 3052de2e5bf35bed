"""What the processes have counted: in all, and over the last hours."""

from collections import Counter, defaultdict
from datetime import UTC, datetime
from itertools import accumulate
from typing import Literal

from sqlalchemy import Connection, func, select

from app.storage.tables import counters
from app.telemetry.tally import ALL_TIME, BUCKET_LABELS, BUCKETS

Period = Literal["1h", "6h", "24h"]
# The minutes in a step, and the steps in the period.
PERIODS: dict[Period, tuple[int, int]] = {"1h": (1, 60), "6h": (5, 72), "24h": (20, 72)}


def totals(connection: Connection) -> dict[str, dict[tuple[str, str], float]]:
    """By name, then by source and label."""
    found: dict[str, dict[tuple[str, str], float]] = defaultdict(dict)
    for _, name, source, label, value in connection.execute(select(counters).filter_by(minute=ALL_TIME)):
        found[name][source, label] = value
    return found


class Traffic:
    """The counts of a period, in equal steps. The last step is still filling."""

    def __init__(self, connection: Connection, period: Period, now: datetime) -> None:
        self.minutes, self._length = PERIODS[period]
        first = int(now.timestamp()) // 60 // self.minutes - self._length + 1
        self.times = [
            datetime.fromtimestamp((first + n) * self.minutes * 60, UTC) for n in range(self._length)
        ]
        rows = select(counters, (counters.c.minute // self.minutes - first).label("step")).where(
            counters.c.minute.between(first * self.minutes, (first + self._length) * self.minutes - 1)
        )
        _, name, source, label, value, step = rows.subquery().c
        query = select(name, source, label, step, func.sum(value)).group_by(name, source, label, step)
        self._counts: dict[str, list[tuple[str, str, int, float]]] = defaultdict(list)
        for row in connection.execute(query).all():
            self._counts[row[0]].append(row[1:])

    def series(self, name: str, source: str | None = None) -> dict[str, list[int]]:
        """A count for each step, by label."""
        found: dict[str, list[int]] = defaultdict(lambda: [0] * self._length)
        for of_source, label, step, value in self._counts[name]:
            if source in (None, of_source):
                found[label][step] += round(value)
        return dict(found)

    def sums(self, name: str, source: str | None = None, minutes: int | None = None) -> Counter[str]:
        """By label, over the period or at least its last `minutes`."""
        start = -(-(-minutes // self.minutes) + 1) if minutes else 0
        return +Counter({label: sum(steps[start:]) for label, steps in self.series(name, source).items()})

    def sources(self, name: str) -> list[str]:
        return sorted({row[0] for row in self._counts[name]})

    def last_step(self, steps: list[int]) -> datetime | None:
        return max((time for time, count in zip(self.times, steps, strict=True) if count), default=None)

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
