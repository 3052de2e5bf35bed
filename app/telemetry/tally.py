"""Counts, kept in memory and added to the database each second, so that they span all hosts.

Labels must come from a bounded set: strangers can cause counts, and must not be able to add rows.
"""

import threading
import time
from bisect import bisect_left
from collections import defaultdict

from app.storage.database import Database
from app.storage.sql import insert_given, rows
from app.storage.tables import counters

BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60, 600, 3600)
BUCKET_LABELS = (*map(str, BUCKETS), "+Inf")
ALL_TIME = 0
MAX_LABELS = 50

_lock = threading.Lock()
_pending: defaultdict[tuple[str, str, str], float] = defaultdict(int)
_labels_seen: defaultdict[tuple[str, str], set[str]] = defaultdict(set)


def count(name: str, source: str = "", label: str = "", amount: float = 1) -> None:
    with _lock:
        _pending[name, source, label] += amount


def count_bounded(name: str, source: str, label: str) -> None:
    """For a label that a provider chooses, such as an event type. Past a limit, new ones count as "other"."""
    seen = _labels_seen[name, source]
    if len(seen) < MAX_LABELS:
        seen.add(label)
    count(name, source, label if label in seen else "other")


def observe(name: str, seconds: float) -> None:
    """A histogram: a count under its bucket's upper bound (not cumulative), and a total under "sum"."""
    with _lock:
        _pending[name, "", BUCKET_LABELS[bisect_left(BUCKETS, seconds)]] += 1
        _pending[name, "", "sum"] += seconds


_INSERT = insert_given(*counters.c)
_ADD = _INSERT.on_conflict_do_update(
    index_elements=list(counters.primary_key), set_={"value": counters.c.value + _INSERT.excluded.value}
)


def flush(database: Database) -> None:
    with _lock:
        # One order for all processes, or two flushes could deadlock.
        taken = sorted(_pending.items())
        _pending.clear()
    if not taken:
        return
    records = [
        {"minute": minute, "name": name, "source": source, "label": label, "value": value}
        for minute in (ALL_TIME, int(time.time() // 60))
        for (name, source, label), value in taken
    ]
    try:
        with database.write(patience=0.5) as connection:
            connection.execute(_ADD, rows(records))
    except Exception:
        for key, value in taken:
            count(*key, value)
        raise
