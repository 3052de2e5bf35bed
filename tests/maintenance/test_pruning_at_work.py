"""Retention beside replays, deliveries and other relays."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import event

from tests.maintenance.ageing import let_pass, with_bodies
from tests.support.site import PAY
from tests.support.waiting import wait_until
from webhook_inbox.maintenance import expiry, retention, sweep
from webhook_inbox.maintenance.periodic import PeriodicTask
from webhook_inbox.operations import actions
from webhook_inbox.operations.errors import Impossible
from webhook_inbox.storage import outbox


def run_pass(site):
    return retention.prune(site.inbox.database, site.inbox.config.settings.retention)


def race(monkeypatch, module, name, first, second, second_waits):
    """Runs `second` while `first` is mid-transaction, about to call the named function."""
    original, is_there, may_go = getattr(module, name), threading.Event(), threading.Event()

    def held_up(*arguments, **options):
        is_there.set()
        may_go.wait(30)
        return original(*arguments, **options)

    monkeypatch.setattr(module, name, held_up)
    with ThreadPoolExecutor() as pool:
        early = pool.submit(first)
        assert is_there.wait(30)
        late = pool.submit(second)
        wait_until(lambda: late.done() or second_waits())
        may_go.set()
    return early, late


@pytest.fixture
def expired(local):
    site = local(config=PAY + '[retention]\nreceipt_days = "forever"')
    site.send("e1")
    site.settle()
    let_pass(site, 91)
    return site


def is_blocked(site):
    if site.is_sqlite:
        return site.inbox.database.engine.pool.checkedout() > 1
    return site.sql("SELECT 1 FROM pg_locks WHERE NOT granted")


def replay(site):
    return actions.replay_one(site.inbox.database, site.event("e1").id, "test")


def test_a_replay_that_comes_first_keeps_its_body(expired, monkeypatch):
    site = expired
    replayed, pruned = race(
        monkeypatch, outbox, "requeue", lambda: replay(site), lambda: run_pass(site), lambda: is_blocked(site)
    )
    assert replayed.result() and pruned.result()["bodies"] == 0
    site.settle()
    assert (site.statuses(), with_bodies(site)) == ({"e1": "processed"}, {"e1"})
    let_pass(site, 91)
    assert run_pass(site)["bodies"] == 1


def test_a_replay_that_comes_second_is_refused(expired, monkeypatch):
    site = expired
    pruned, replayed = race(
        monkeypatch, expiry, "remove", lambda: run_pass(site), lambda: replay(site), lambda: is_blocked(site)
    )
    assert pruned.result()["bodies"] == 1
    with pytest.raises(Impossible, match="pruned"):
        replayed.result()
    assert site.statuses() == {"e1": "processed"}


def test_two_relays_prune_in_small_transactions_while_deliveries_arrive(local, monkeypatch):
    monkeypatch.setattr(sweep, "BATCH_ROWS", 10)
    site = local()
    for number in range(150):
        site.send(
            f"old-{number}", resource_id=f"r{number}", spec_version="2024-06-01" if number % 50 else "0"
        )
    site.settle()
    let_pass(site, 91)
    deleted = []

    @event.listens_for(site.inbox.database.engine, "after_cursor_execute")
    def note(_connection, cursor, statement, *_):
        if statement.startswith("DELETE FROM webhook_deliveries"):
            deleted.append(cursor.rowcount)

    with ThreadPoolExecutor() as pool:
        passes = [pool.submit(run_pass, site) for _ in range(2)]
        answers = [site.send(f"new-{number}") for number in range(30)]

    assert answers == [202] * 30
    assert sum(each.result()["bodies"] for each in passes) == 147
    assert max(deleted) == 10
    assert with_bodies(site) == {"old-0", "old-50", "old-100", *(f"new-{number}" for number in range(30))}
    assert site.send("old-1", resource_id="r1") == 200


def test_a_duty_goes_on_after_the_database_fails(expired, logged):
    site = expired
    site.sql("ALTER TABLE webhook_sweeps RENAME TO hidden")
    task = PeriodicTask("retention", 0.02, lambda: run_pass(site))
    try:
        wait_until(lambda: any(line.get("task") == "retention" for line in logged()))
        assert with_bodies(site) == {"e1"}
        site.sql("ALTER TABLE hidden RENAME TO webhook_sweeps")
        wait_until(lambda: not with_bodies(site))
    finally:
        task.stop()


def test_a_running_inbox_prunes_by_itself(expired, deploy):
    expired.sql("DROP TABLE effects")
    deployment = deploy()
    deployment.start("serve" if deployment.is_sqlite else "relay")
    deployment.wait_until(lambda: '"log":"prune","bodies":1' in deployment.logs())
    assert (deployment.statuses(), with_bodies(deployment)) == ({"e1": "processed"}, set())
