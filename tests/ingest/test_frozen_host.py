"""Another web host has inserted an event, and stops before its COMMIT."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from sqlalchemy import event

from tests.ingest.test_groups import commit_together, verify
from tests.support.sender import envelope, sign
from tests.support.waiting import wait_until
from webhook_inbox.ingest.batch import IngestBatch
from webhook_inbox.ingest.group_commit import GroupCommit, Unavailable
from webhook_inbox.telemetry import counters

pytestmark = pytest.mark.parametrize("backend", ["postgresql"])


@contextmanager
def uncommitted(site, *names):
    """With no time limit, so that they stay in the way."""
    with site.inbox.open_database().connect() as connection:
        connection.detach()
        IngestBatch(connection, [verify(site, sign(envelope(name))) for name in names]).write()
        yield connection


@contextmanager
def frozen_before_commit(site, work):
    """Runs `work(database)` in a thread, whose first COMMIT isn't sent until the block ends."""
    database, frozen, thawed = site.inbox.open_database(), threading.Event(), threading.Event()
    event.listen(database.engine, "commit", lambda _: frozen.set() or thawed.wait())
    with ThreadPoolExecutor(1) as pool:
        outcome = pool.submit(work, database)
        try:
            assert frozen.wait(60)
            yield outcome
        finally:
            thawed.set()
    database.engine.dispose()


def test_the_rest_of_a_group_is_stored(local):
    site = local()
    with uncommitted(site, "b", "e"):
        answers = commit_together(site, *(sign(envelope(name)) for name in "abcdef"))
    assert answers == [True, "unavailable", True, True, "unavailable", True]


def test_many_blocked_deliveries_hold_up_no_other(local):
    site, blocked = local(), [f"blocked-{number}" for number in range(100)]
    with uncommitted(site, *blocked), ThreadPoolExecutor(100) as pool:
        waiting = [pool.submit(site.send, name) for name in blocked]
        others = []
        while not all(each.done() for each in waiting):
            others.append(site.send(f"other-{len(others)}"))
    assert ({each.result() for each in waiting}, set(others)) == ({503}, {202})


@pytest.mark.parametrize(("ending", "status"), [("commit", 200), ("rollback", 202)])
def test_a_blocked_delivery_is_answered_when_the_other_transaction_ends(local, ending, status):
    site, blocked = local(), threading.Event()
    event.listen(site.inbox.database.engine, "handle_error", lambda _: blocked.set())
    with uncommitted(site, "e") as other, ThreadPoolExecutor(1) as pool:
        answer = pool.submit(site.send, "e")
        assert blocked.wait(60)
        getattr(other, ending)()
        assert answer.result() == status


def test_the_database_frees_a_frozen_hosts_event(local):
    site = local()
    delivery = verify(site, sign(envelope("e")))
    with frozen_before_commit(site, lambda database: GroupCommit(database).store(delivery)) as outcome:
        wait_until(lambda: site.send("e") == 202, 15)
        assert isinstance(outcome.exception(), Unavailable)
    assert site.sql("SELECT count(*) FROM webhook_deliveries") == [(1,)]


def test_a_frozen_hosts_counts_are_not_locked_for_ever(local):
    """Every process adds to the same rows before its heartbeat."""
    site = local()
    counters.count("failed_publishes")
    with frozen_before_commit(site, counters.flush):
        writing = (
            "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND backend_xid IS NOT NULL"
        )
        assert site.sql(writing)
        wait_until(lambda: not site.sql(writing), 30)
