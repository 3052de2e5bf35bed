"""Counts, kept in memory and added to the database each second, so that they span all hosts.

Labels must come from a bounded set: strangers can cause counts, and must not be able to add rows.
"""

import time
from bisect import bisect_left
from collections import defaultdict, deque
from contextlib import suppress

from webhook_inbox.storage.database import Database
from webhook_inbox.storage.sql import insert_json_rows, rows
from webhook_inbox.storage.tables import counters

BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60, 600, 3600)
BUCKET_LABELS = (*map(str, BUCKETS), "+Inf")
ALL_TIME = 0
MAX_LABELS = 50

# Only appended to, which takes no lock, and summed at the flush.
_pending: deque[tuple[tuple[str, str, str], float]] = deque()
_labels_seen: defaultdict[tuple[str, str], set[str]] = defaultdict(set)


def count(name: str, source: str = "", label: str = "", amount: float = 1) -> None:
    _pending.append(((name, source, label), amount))


def count_bounded(name: str, source: str, label: str) -> None:
    """Counts under a label that a provider chooses. Past a limit, new labels count as "other"."""
    seen = _labels_seen[name, source]
    if len(seen) < MAX_LABELS:
        seen.add(label)
    count(name, source, label if label in seen else "other")


def observe(name: str, seconds: float) -> None:
    """A histogram: a count under its bucket's upper bound (not cumulative), and a total under "sum"."""
    _pending.append(((name, "", BUCKET_LABELS[bisect_left(BUCKETS, seconds)]), 1))
    _pending.append(((name, "", "sum"), seconds))


_INSERT = insert_json_rows(*counters.c)
_ADD = _INSERT.on_conflict_do_update(
    index_elements=list(counters.primary_key), set_={"value": counters.c.value + _INSERT.excluded.value}
)


def flush(database: Database) -> None:
    sums: defaultdict[tuple[str, str, str], float] = defaultdict(int)
    with suppress(IndexError):
        while True:
            key, amount = _pending.popleft()
            sums[key] += amount
    # One order for all processes, or two flushes could deadlock.
    taken = sorted(sums.items())
    if not taken:
        return
    records = [
        {"minute": minute, "name": name, "source": source, "label": label, "value": value}
        for minute in (ALL_TIME, int(time.time() // 60))
        for (name, source, label), value in taken
    ]
    try:
        with database.write_briefly(patience=0.5) as connection:
            connection.execute(_ADD, rows(records))
    except Exception:
        _pending.extend(taken)
        raise
