"""Handlers that wait, hang or kill their process, in real workers."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.site import PAY
from tests.worker.scripted import acting, attempts, calls, handler, ran, release, results, send_each

postgresql_only = pytest.mark.parametrize("backend", ["postgresql"])
NEIGHBOURS = [f"n{number:02}" for number in range(20)]
# Each notes whether another of its resource is running, and waits until a second resource is.
EXCLUSIVE = """
import time
from pathlib import Path

HERE = Path(__file__).parent

def act(event, session):
    (HERE / event.resource_id).mkdir()
    while not (HERE / "parallel").exists():
        if len(list(HERE.glob("order-*"))) > 1:
            (HERE / "parallel").touch()
        time.sleep(0.01)
    time.sleep(0.003)
    (HERE / event.resource_id).rmdir()
"""


def send_among_neighbours(site):
    """In one message, since they wait together while the source is paused."""
    site.cli("pause", "pay")
    send_each(site, *NEIGHBOURS[:10], "odd", *NEIGHBOURS[10:])
    site.cli("resume", "pay")


def assert_neighbours_unharmed(site):
    site.wait_until(lambda: set(NEIGHBOURS) <= set(ran(site)))
    assert ran(site) == NEIGHBOURS
    assert all(results(site, each)[-1:] == ["processed"] for each in NEIGHBOURS)
    assert not any("failed" in results(site, each) for each in NEIGHBOURS)


def test_duplicates_are_answered_while_the_handler_runs_and_after(deploy):
    site = deploy(**acting(before="wait_for('go')", timeout=300)).up()
    assert site.send("odd") == 202
    site.wait_until(lambda: calls(site))
    # On SQLite too, since the handler has yet to touch the database.
    assert (site.send("odd"), site.send("other", resource_id="r2")) == (200, 202)
    release(site)
    site.wait_for("odd")
    assert site.send("odd") == 200
    site.settle()
    assert (calls(site).count("odd"), ran(site), results(site, "odd")) == (1, ["odd", "other"], ["processed"])


@postgresql_only
def test_a_handler_that_waits_after_writing_holds_up_nobody(deploy):
    site = deploy(**acting("wait_for('go')", timeout=300)).up()
    send_among_neighbours(site)
    assert_neighbours_unharmed(site)
    assert site.send("odd", resource_id="r-odd") == 200
    release(site)
    site.settle()
    assert (ran(site), results(site, "odd")[-1]) == ([*NEIGHBOURS, "odd"], "processed")


def test_a_handler_that_always_kills_its_process_ends_dead(deploy):
    site = deploy(**acting("os.kill(os.getpid(), signal.SIGKILL)", more="[worker]\nmax_crashes = 2\n")).up()
    send_among_neighbours(site)
    site.wait_until(lambda: site.event("odd").status == "dead", 180)
    assert_neighbours_unharmed(site)
    assert results(site, "odd") == ["interrupted", "interrupted", "dead"]
    assert "died 2 times" in site.event("odd").last_error
    assert all(process.is_running for process in site.processes.values())


def test_a_handler_that_ignores_its_time_limit_loses_its_process(deploy):
    # A regular expression that backtracks for ever, with the time limit's signal blocked.
    hang = """
        if not (HERE / "hung").exists():
            (HERE / "hung").touch()
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGALRM])
            __import__("re").match("(a+)+$", "a" * 100 + "b")
    """
    site = deploy(**acting(hang, timeout=1)).up()
    site.send("odd")
    site.wait_for("odd")
    assert (calls(site), ran(site)) == (["odd", "odd"], ["odd"])
    assert "hooks.py" in site.logs()


def test_a_worker_stops_a_handler_at_its_time_limit(deploy):
    site = deploy(**acting("time.sleep(600)", timeout=1, more="[retry]\nmax_attempts = 1\n")).up()
    send_among_neighbours(site)
    site.wait_for("odd", "dead")
    assert attempts(site, "odd") == [("dead", "TimeoutError: act ran past its time limit of 1 s")]
    assert_neighbours_unharmed(site)


@postgresql_only
@pytest.mark.parametrize("batch_size", [1, 200])
def test_one_resource_never_runs_twice_at_once_and_two_resources_do(deploy, batch_size):
    config = PAY + handler() + f"[worker]\nbatch_size = {batch_size}\n"
    site = deploy(config=config, hooks=EXCLUSIVE).up()
    site.start("worker", name="second worker")
    site.wait_until(lambda: len(site.sql("SELECT 1 FROM webhook_heartbeats WHERE role = 'worker'")) >= 8)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: site.send(f"e{n}", resource_id=f"order-{n % 3}", at=n), range(150)))
    site.settle(120)
    assert (site.folder / "parallel").exists()
    assert site.sql("SELECT error FROM webhook_attempts WHERE error IS NOT NULL") == []
    assert list(site.statuses().values()) == ["processed"] * 150
