"""Forwarding with real processes."""

import threading
from contextlib import closing

import pytest

from tests.forwarding.driving import ENV, forward, forwards
from tests.support.site import PAY, Deployment
from tests.support.waiting import free_port

RECORD = '[handlers.record]\nsource = "pay"\non = "event"\ncall = "hooks:record"\n'
HOOKS = """
from sqlalchemy import text

def record(event, session):
    session.execute(text("INSERT INTO effects (event_id) VALUES (:id)"), {"id": event.id})
"""
SECOND_INBOX = """
[sources.first]
provider = "standard_webhooks"
keys = [{ id = "1", env = "FORWARD_SECRET" }]
"""


def test_a_hanging_a_dead_and_a_paused_destination_hold_up_nothing_else(deploy, destination):
    release = threading.Event()
    hanging, paused, healthy = destination(lambda _: release.wait() and 200), destination(), destination()
    config = (
        PAY
        + forward(hanging.url, "timeout = 600", name="hanging")
        + forward(f"http://127.0.0.1:{free_port()}", name="dead")
        + forward(paused.url, name="paused")
        + forward(healthy.url, name="healthy")
    )
    site = deploy(config=config + RECORD, hooks=HOOKS, env=ENV).up()
    site.cli("forwards", "pause", "paused")
    for number in range(40):
        site.send(f"e{number}", resource_id=f"r{number % 20}", at=number)

    site.wait_until(lambda: len(healthy.delivered()) == 40 and len(hanging.requests) == 20)
    assert (len(site.effects()), paused.requests) == (40, [])
    if not site.is_sqlite:
        held = "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND xact_start IS NOT NULL"
        site.wait_until(lambda: len(site.sql(held)) == 1)

    release.set()
    site.cli("forwards", "resume", "paused")
    site.wait_until(lambda: len(hanging.delivered()) == len(paused.delivered()) == 40)
    assert len(hanging.requests) == len(paused.requests) == len(healthy.requests) == 40


@pytest.mark.parametrize("backend", ["postgresql"])
def test_a_worker_that_stops_finishes_its_requests_and_one_that_is_killed_loses_none(deploy, destination):
    answering = threading.Event()
    service = destination(lambda _: answering.wait() and 200)
    site = deploy(config=PAY + forward(service.url, "timeout = 8"), env=ENV).up()
    site.send("e1", "payment.pending")
    site.wait_until(lambda: service.requests)
    threading.Timer(2, answering.set).start()
    assert site.processes["worker"].stop() == 0
    assert forwards(site) == {"e1": "delivered"}

    answering.clear()
    site.send("e2", "payment.paid")
    worker = site.start("worker")
    site.wait_until(lambda: len(service.requests) == 2)
    site.send("e3", "payment.settled")
    site.wait_for("e3")
    worker.kill()
    answering.set()
    site.start("worker")
    site.settle()
    assert service.delivered() == ["e1", "e2", "e2", "e3"]


@pytest.mark.parametrize("backend", ["sqlite"])
def test_a_second_inbox_verifies_what_the_first_forwards(deploy, tmp_path_factory):
    with closing(Deployment(tmp_path_factory.mktemp("second"), None, config=SECOND_INBOX, env=ENV)) as second:
        first = deploy(config=PAY + forward(f"{second.up().url}/webhooks/first"), env=ENV).up()
        first.send("e1")
        first.wait_until(lambda: forwards(first) == {"e1": "delivered"})
        first.cli("forwards", "replay", "e1")
        first.settle()

        assert first.sql("SELECT status_code FROM webhook_forward_attempts ORDER BY at") == [(202,), (200,)]
        assert second.sql("SELECT event_type, resource_id FROM webhook_inbox") == [("payment.paid", "r1")]
