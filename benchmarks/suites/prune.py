"""Prunes a million finished events while deliveries arrive.

First their bodies go, then their receipts. Acknowledgements are timed alone, and during each.
"""

import multiprocessing
import secrets
import time
from concurrent.futures import ProcessPoolExecutor
from datetime import UTC, datetime, timedelta

from sqlalchemy import event

from benchmarks.harness import load, report, workload
from webhook_inbox.config.environment import Environment
from webhook_inbox.config.retention import Retention
from webhook_inbox.inbox import Inbox
from webhook_inbox.maintenance import retention
from webhook_inbox.storage.sql import insert_json_rows, rows
from webhook_inbox.storage.tables import attempts, deliveries, events

# So that the relay leaves the pruning to the process that is timed.
CONFIG = workload.source() + '[retention]\nbody_days = "forever"\nreceipt_days = "forever"\n'
DEAD_ONE_IN = 1000
CHUNK = 5000
ALONE_SECONDS = 10
RATE = 200


def open_database(url):
    return Inbox(Environment(None, url)).database


def fill(database, count):
    """1 KB events from 500 days ago, with random IDs. Returns one finished event's body."""
    start, finished = datetime.now(UTC) - timedelta(days=500), None
    for first in range(0, count, CHUNK):
        records = []
        for number in range(first + 1, min(first + CHUNK, count) + 1):
            at, status = (
                start + timedelta(seconds=number / 10),
                "processed" if number % DEAD_ONE_IN else "dead",
            )
            names = {"event_id": workload.new_id("evt"), "resource_id": workload.new_id("qt")}
            delivery = int(at.timestamp() * 1e9)
            body = workload.body(*names.values(), "created")
            receipt = names | {
                "source": "pay",
                "event_type": "quote.created",
                "received_at": at,
                "processed_at": at if status == "processed" else None,
                "delivery_id": delivery,
                "body_sha256": secrets.token_hex(32),
                "key_id": "1",
                "freshness": "fresh",
                "status": status,
            }
            attempt = {"event": number, "at": at, "result": status}
            records.append(({"id": delivery, "headers": "{}", "body": body}, receipt, attempt))
            finished = finished or body
        with database.write() as connection:
            for table, part in zip((deliveries, events, attempts), zip(*records, strict=True), strict=True):
                connection.execute(insert_json_rows(*(table.c[name] for name in part[0])), rows(part))
    return finished


def timed_prune(url, settings):
    """In a process of its own. Returns the counts, the seconds, and the longest transaction."""
    database, began, longest = open_database(url), [0.0], [0.0]

    @event.listens_for(database.engine, "checkout")
    def begin(*_):
        began[0] = time.monotonic()

    @event.listens_for(database.engine, "checkin")
    def end(*_):
        longest[0] = max(longest[0], time.monotonic() - began[0])

    started = time.monotonic()
    removed = retention.prune(database, Retention(**settings))
    return removed, time.monotonic() - started, longest[0]


def acknowledge(site, is_over):
    def requests():
        while not is_over():
            yield from workload.quotes(4)

    latencies = [each * 1000 for each in load.run(site.port, requests(), rate=RATE).expect(202).latencies]
    return len(latencies), report.percentile(latencies, 50), report.percentile(latencies, 99), max(latencies)


def run(lab, _options):
    count = lab.sized(1_000_000)
    dead = count // DEAD_ONE_IN
    pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))

    with pool, lab.site(CONFIG) as site:
        url = site.env["DATABASE_URL"]
        site.cli("migrate")
        finished = fill(open_database(url), count)
        site.sql("ANALYZE")
        site.up().warm_up()
        pool.submit(timed_prune, url, {"body_days": 1000, "receipt_days": 1000}).result()

        columns = (
            "Pruned",
            "Events/s",
            "Longest transaction, ms",
            "Acks",
            "p50, ms",
            "p99, ms",
            "Slowest, ms",
        )
        report.table("While", *columns)
        until = time.monotonic() + ALONE_SECONDS
        report.row("not pruning", "", "", "", *acknowledge(site, lambda: time.monotonic() > until))
        for kind, settings in (("bodies", {"receipt_days": "forever"}), ("receipts", {})):
            pruning = pool.submit(timed_prune, url, settings)
            acks = acknowledge(site, pruning.done)
            removed, seconds, longest = pruning.result()
            report.row(f"pruning {kind}", removed[kind], removed[kind] / seconds, longest * 1000, *acks)
            assert removed[kind] == count - dead, removed
            assert site.count("webhook_inbox WHERE status = 'dead' AND raw_payload IS NOT NULL") == dead
            if kind == "bodies":
                load.run(site.port, [workload.signed(finished)]).expect(200)
        removed, seconds, _ = pool.submit(timed_prune, url, {}).result()
        assert not any(removed.values()), removed
        print(f"\nA further pass, with nothing to remove, took {seconds * 1000:.0f} ms.")
