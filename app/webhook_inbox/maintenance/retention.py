"""Removes what has expired, a short transaction at a time."""

import time
from collections import Counter
from collections.abc import Iterator
from datetime import datetime, timedelta

from sqlalchemy import ColumnElement, Table, select, tuple_

from webhook_inbox.config.retention import Retention
from webhook_inbox.maintenance import expiry, sweep
from webhook_inbox.operations import stats
from webhook_inbox.storage.database import Database, lock_key
from webhook_inbox.storage.tables import counters, fingerprints, heartbeats
from webhook_inbox.telemetry.counters import ALL_TIME
from webhook_inbox.telemetry.log import log

KINDS = ("bodies", "attempts", "receipts", "history", "fingerprints", "counters", "heartbeats")
EVERY_SECONDS = 30
_PASS_SECONDS = 120
# Longer than the dashboard's longest period.
_COUNTERS_KEPT = timedelta(days=7)
# One is left behind by a process that was killed.
_HEARTBEATS_KEPT = timedelta(days=1)


def prune(
    database: Database, settings: Retention, *, dry_run: bool = False, seconds: float = float("inf")
) -> dict[str, int]:
    """How many of each kind it removed, or would. After `seconds` it leaves the rest to the next call."""
    removed: Counter[str] = Counter()
    began = rested = time.monotonic()
    # In turns, so that one kind's backlog doesn't starve the others.
    jobs = _jobs(database, settings, dry_run)
    while jobs and rested - began < seconds:
        job = jobs.pop(0)
        if (batch := next(job, None)) is not None:
            removed += batch
            jobs.append(job)
            if not dry_run:
                # Resting as long as it worked leaves deliveries their turn, at SQLite's lock above all.
                time.sleep(time.monotonic() - rested)
        rested = time.monotonic()
    return {kind: removed[kind] for kind in KINDS}


def one_pass(database: Database, settings: Retention) -> None:
    removed = prune(database, settings, seconds=_PASS_SECONDS)
    if any(removed.values()):
        log("prune", **removed)


def _jobs(database: Database, settings: Retention, dry_run: bool) -> list[Iterator[Counter[str]]]:
    with database.connect() as connection:
        now = stats.now(connection)
    jobs = [
        sweep.Sweep(database, now, days, receipts=receipts, dry_run=dry_run).batches()
        for days, receipts in ((settings.body_days, False), (settings.receipt_days, True))
        if days is not None
    ]
    return jobs + [_clear(database, *each, dry_run) for each in _expired_rows(now, settings)]


def _expired_rows(now: datetime, settings: Retention) -> Iterator[tuple[Table, ColumnElement[bool]]]:
    yield counters, counters.c.minute.between(ALL_TIME + 1, int((now - _COUNTERS_KEPT).timestamp() // 60))
    yield heartbeats, heartbeats.c.seen_at < now - _HEARTBEATS_KEPT
    if settings.receipt_days is not None:
        yield fingerprints, fingerprints.c.signed_at < now - timedelta(days=settings.receipt_days)


def _clear(
    database: Database, table: Table, expired: ColumnElement[bool], dry_run: bool
) -> Iterator[Counter[str]]:
    kind = table.name.removeprefix("webhook_")
    if dry_run:
        with database.connect() as connection:
            yield Counter({kind: expiry.remove_rows(connection, table, expired, dry_run=True)})
        return
    while True:
        # Read first, so that an idle pass takes no lock.
        with database.connect() as connection:
            keys = connection.execute(select(*table.primary_key).where(expired).limit(sweep.BATCH_ROWS)).all()
        if not keys:
            return
        with database.write_briefly() as connection:
            database.wait_for_locks(connection, {lock_key("retention")})
            some = select(*table.primary_key).where(expired).limit(sweep.BATCH_ROWS).correlate(None)
            count = expiry.remove_rows(connection, table, tuple_(*table.primary_key).in_(some), dry_run=False)
        yield Counter({kind: count})
