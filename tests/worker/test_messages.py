"""Which of a message's events share a transaction, and what can't hold the message up."""

import pytest

from tests.support.sender import envelope, sign
from tests.support.site import PAY
from tests.support.waiting import wait_until
from tests.worker.scripted import acting, attempts, calls, ran, results, send_each
from webhook_inbox.storage import outbox
from webhook_inbox.worker import worker

postgresql_only = pytest.mark.parametrize("backend", ["postgresql"])


def lease(site):
    with site.inbox.database.write() as connection:
        return sorted(row.event for row in outbox.lease(connection, "batch", ["pay"], 200))


@pytest.fixture
def short_messages(monkeypatch):
    monkeypatch.setattr(worker, "_MESSAGE_SECONDS", 0)
    monkeypatch.setattr(worker, "_SLOW_MESSAGE_SECONDS", 0)


def transactions(site):
    return site.sql("SELECT count(DISTINCT xmin::text) FROM webhook_events")[0][0]


def test_a_repeated_message_runs_nothing_again(local):
    site = local(**acting("raise ValueError", more="[retry]\nfirst_delay = 1000\n"))
    send_each(site, "a", "odd")
    message = lease(site)
    site.worker.process(message)
    site.settle()
    site.worker.process(message)
    assert calls(site) == ["a", "odd"]


def test_a_lost_message_costs_no_attempt(local):
    site = local(**acting(more="[retry]\nmax_attempts = 1\n"))
    site.send("a")
    for _ in range(10):
        assert lease(site)
        site.make_due()
    site.settle()
    assert results(site, "a") == ["processed"]


@postgresql_only
def test_each_event_with_a_handler_has_its_own_transaction_and_the_rest_share_one(local):
    site = local(**acting(states=["paid"]))
    for number in range(12):
        site.send(f"e{number}", "payment.paid" if number % 3 else "payment.pending", f"r{number}")
    site.settle()
    assert (len(ran(site)), transactions(site)) == (8, 9)
    together = (
        "SELECT count(*) FROM effects JOIN webhook_events e USING (event_id) WHERE e.xmin = effects.xmin"
    )
    assert site.sql(together) == [(8,)]


def test_a_resources_events_keep_their_order_whichever_of_them_have_handlers(local):
    site = local(**acting(states=["paid"]))
    for state in ("created", "paid", "settled", "refunded"):
        site.send(state, f"payment.{state}")
    site.settle()
    assert site.sql("SELECT DISTINCT outcome FROM webhook_events") == [("applied",)]


@postgresql_only
def test_a_slow_handler_does_not_split_the_events_of_other_states(local):
    site = local(**acting("time.sleep(0.05)", states=["refunded"]))
    site.send("odd", "payment.refunded")
    site.settle()
    send_each(site, *"abcdefghij")
    site.settle()
    assert (ran(site), transactions(site)) == (["odd"], 2)


@postgresql_only
def test_one_stall_neither_scatters_a_message_nor_sends_its_rest_to_the_back(local, short_messages):
    site = local(**acting("time.sleep(0.1)"))
    send_each(site, "odd", "a", "b")
    message = lease(site)
    send_each(site, "later")
    site.worker.process(message)
    assert site.sql("SELECT lane FROM webhook_outbox") == [("batch",)] * 3
    with site.inbox.database.write() as connection:
        assert sorted(row.event for row in outbox.lease(connection, "batch", ["pay"], 2)) == message[1:]


@postgresql_only
def test_the_events_of_a_handler_that_stays_slow_are_spread_over_the_workers(local, short_messages):
    site = local(**acting("time.sleep(0.1)"))
    send_each(site, "odd1", "odd2", "odd3", "odd4")
    site.worker.process(lease(site))
    site.worker.process(lease(site))
    assert site.sql("SELECT lane FROM webhook_outbox") == [("solo",)] * 2


def test_a_message_that_is_given_longer_keeps_its_claims(local, monkeypatch):
    monkeypatch.setattr(worker, "_MESSAGE_SECONDS", 600)
    due = "session.scalar(text('SELECT max(due_at) FROM webhook_outbox'))"
    site = local(**acting(f"write(event, session, 'saw', str({due})); time.sleep(0.8)"))
    send_each(site, "odd1", "odd2")
    site.worker.process(lease(site))
    [first, second] = site.sql("SELECT note FROM effects WHERE handler = 'saw' ORDER BY event_id")
    assert first < second


@postgresql_only
def test_a_handlers_own_mistake_does_not_pass_for_an_outage(local):
    site = local(**acting("""session.execute(text("DO $$ BEGIN RAISE SQLSTATE '08001'; END $$"))"""))
    send_each(site, "odd")
    site.settle()
    assert results(site, "odd") == ["failed"]


@postgresql_only
def test_a_full_disk_under_a_handler_costs_no_attempt(local):
    full = """
        if not (HERE / "room").exists():
            session.execute(text("DO $$ BEGIN RAISE disk_full; END $$"))
    """
    site = local(**acting(full, more="[retry]\nmax_attempts = 1\n[worker]\nmax_crashes = 1\n"))
    site.send("odd")
    for _ in range(4):
        site.settle()
        wait_until(lambda: site.sql("SELECT crashes FROM webhook_outbox") == [(0,)])
        site.make_due()
    (site.folder / "room").touch()
    site.settle()
    assert results(site, "odd") == ["processed"]


def test_an_event_that_can_no_longer_be_read_is_held_alone(local):
    site = local(**acting())
    send_each(site, "a", "z")
    site.post(sign(body := envelope("b")))
    site.sql("UPDATE webhook_deliveries SET body = :cut WHERE body = :body", cut=body[:-1], body=body)
    site.settle()
    assert site.statuses() == {"a": "processed", "b": "quarantined", "z": "processed"}


def test_the_work_of_a_deleted_event_is_dropped(local):
    site = local(**acting())
    send_each(site, "a", "z")
    site.sql("DELETE FROM webhook_events WHERE event_id = 'a'")
    site.settle()
    assert (ran(site), site.sql("SELECT event FROM webhook_outbox")) == (["z"], [])


def test_a_worker_that_does_not_know_the_source_leaves_it_to_be_retried(local):
    site = local(**acting())
    site.send("a")
    site.restart(PAY.replace("sources.pay", "sources.other"))
    site.settle()
    [(result, error)] = attempts(site, "a")
    assert result == "failed"
    assert "no source 'pay'" in error
