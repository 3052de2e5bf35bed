"""Work resumes with no operator, and no outage counts against an event."""

import os
import signal
import time
from contextlib import closing
from http.client import HTTPConnection

import pytest

from tests.support.sender import envelope, sign
from tests.support.servers import Postgres
from tests.worker.scripted import acting, calls, ran, release, results, send_each

postgresql_only = pytest.mark.parametrize("backend", ["postgresql"])
ONE_TRY = "[retry]\nmax_attempts = 1\n"
WAITS = acting("wait_for('go')", timeout=300, more=ONE_TRY)


def start_waiting_handler(site):
    site.send("odd")
    site.wait_until(lambda: calls(site))


def test_a_worker_is_killed_in_the_middle_of_a_handler(deploy):
    site = deploy(**WAITS).up()
    start_waiting_handler(site)
    process = site.processes["serve" if site.is_sqlite else "worker"]
    process.kill()
    assert (site.effects(), site.state()) == ([], None)
    release(site)
    process.start()
    site.wait_for("odd")
    assert (calls(site), ran(site), site.state()) == (["odd", "odd"], ["odd"], "paid")


@postgresql_only
def test_events_are_acknowledged_without_redis_and_run_when_it_is_back_empty(deploy, redis):
    site = deploy(**acting(more=ONE_TRY)).up()
    redis.crash()
    assert (site.send("a"), site.send("a")) == (202, 200)
    site.wait_until(lambda: '"result":"failed"' in site.processes["relay"].output)
    redis.start()
    site.wait_for("a")
    assert (ran(site), results(site, "a")) == (["a"], ["processed"])


@postgresql_only
def test_published_messages_are_lost_along_with_their_relay(deploy, redis):
    site = deploy(**acting(more=ONE_TRY)).up()
    site.processes["worker"].kill()
    send_each(site, "a", "b")
    site.wait_until(lambda: site.sql("SELECT published FROM webhook_outbox") == [(True,), (True,)])
    site.processes["relay"].kill()
    redis.client.flushall()
    site.processes["relay"].start()
    site.processes["worker"].start()
    site.settle()
    assert (ran(site), results(site, "a")) == (["a", "b"], ["processed"])


@postgresql_only
def test_a_frozen_workers_event_is_taken_over_and_not_doubled_when_it_thaws(deploy):
    site = deploy(**acting("event.attempt > 1 or wait_for('go')", timeout=10)).up()
    start_waiting_handler(site)
    frozen = site.processes["worker"]
    frozen.freeze()
    release(site)
    site.start("worker", name="second worker")
    site.wait_for("odd")
    frozen.thaw()
    site.processes["second worker"].kill()
    send_each(site, "after")
    site.wait_for("after")
    assert frozen.stop() == 0
    assert (ran(site), results(site, "odd")) == (["after", "odd"], ["processed"])


@postgresql_only
class TestPostgres:
    @pytest.fixture
    def postgres(self):
        """One of its own, to crash."""
        with closing(Postgres()) as server:
            yield server

    def test_crashes_under_a_handler_never_make_its_event_dead(self, postgres, deploy):
        keeps_asking = "while not (HERE / 'go').exists(): session.execute(text('SELECT pg_sleep(0.05)'))"
        site = deploy(**acting(keeps_asking, timeout=300, more=ONE_TRY + "[worker]\nmax_crashes = 1\n")).up()
        site.send("odd")
        for runs in (1, 2, 3):
            site.wait_until(lambda runs=runs: len(calls(site)) == runs)
            postgres.crash()
            assert site.send("refused") == 503
            postgres.start()
        release(site)
        site.wait_for("odd")
        assert (ran(site), set(results(site, "odd")) - {"interrupted"}) == (["odd"], {"processed"})

    def test_a_freeze_past_the_time_limit_is_not_the_handlers_fault(self, postgres, deploy):
        asks = "(HERE / 'wrote').touch(); wait_for('go'); session.execute(text('SELECT 1'))"
        site = deploy(**acting(asks, timeout=3, more=ONE_TRY)).up()
        site.send("odd")
        site.wait_until((site.folder / "wrote").exists)
        postgres.process.freeze()
        release(site)
        time.sleep(5)
        postgres.process.thaw()
        site.wait_for("odd")
        assert (ran(site), results(site, "odd")) == (["odd"], ["processed"])


def test_sigterm_lets_a_running_handler_and_a_half_sent_request_finish(deploy):
    site = deploy(**acting(before="wait_for('go')", timeout=300)).up()
    start_waiting_handler(site)
    signed = sign(envelope("late", resource_id="r2"))
    with closing(HTTPConnection("127.0.0.1", site.port, timeout=60)) as connection:
        connection.request("GET", "/healthz")
        connection.getresponse().read()
        headers = signed.headers | {"Content-Length": len(signed.body)}
        connection.request("POST", "/webhooks/pay", signed.body[:10], headers)
        # By the time another request is answered, that one has been started.
        assert site.send("odd") == 200
        for process in site.processes.values():
            os.kill(process.popen.pid, signal.SIGTERM)
        time.sleep(2)
        connection.send(signed.body[10:])
        assert connection.getresponse().status == 202
    release(site)
    assert [process.popen.wait(90) for process in site.processes.values()] == [0] * len(site.processes)
    assert (calls(site).count("odd"), results(site, "odd")) == (1, ["processed"])
    assert site.event("late")


@postgresql_only
def test_sigterm_to_a_workers_whole_group_lets_its_handler_finish(deploy):
    site = deploy(**WAITS).up()
    start_waiting_handler(site)
    worker = site.processes["worker"]
    worker.signal_all(signal.SIGTERM)
    site.wait_until(lambda: '"state":"stopping"' in worker.output)
    release(site)
    assert worker.popen.wait(90) == 0
    assert (calls(site), ran(site)) == (["odd"], ["odd"])
