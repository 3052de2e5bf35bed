"""The database's or the broker's address leads for a while to a server that can't write."""

import threading
import time
from contextlib import closing

import pytest
from sqlalchemy import make_url

from tests.forwarding.driving import ENV, forward, forwards
from tests.mounting.hosts import Host
from tests.mounting.test_servers import migrate
from tests.support.proxy import Proxy
from tests.support.servers import Postgres, Redis
from tests.support.site import Deployment
from tests.support.waiting import wait_until
from tests.worker.scripted import acting, calls, ran, release, results, send_each

ONE_TRY = "[retry]\nmax_attempts = 1\n"
postgresql_only = pytest.mark.parametrize("backend", ["postgresql"])


@pytest.fixture(scope="module")
def standby(postgres):
    with closing(Postgres(standby_of=postgres, max_connections=200)) as server:
        yield server


@pytest.fixture
def address(postgres):
    with closing(Proxy(postgres.port)) as proxy:
        yield proxy


def through(proxy, url):
    return str(make_url(url).set(port=proxy.port))


def lead_to(address, server):
    address.target = server.port
    address.cut()


def wait_for_replay(site, standby):
    [(written,)] = site.sql("SELECT pg_current_wal_flush_lsn()")
    wait_until(lambda: standby.execute(f"SELECT 1 WHERE pg_last_wal_replay_lsn() >= '{written}'"))


# With "any", connections get as far as the standby, as they do through a pooler.
@pytest.mark.parametrize("options", ["", "?target_session_attrs=any"])
def test_every_role_carries_on(tmp_path, postgres, standby, address, redis, destination, options):
    answer = threading.Event()
    service = destination(lambda _: answer.wait() and 200)
    settings = acting("wait_for('go')", timeout=300, more=ONE_TRY + forward(service.url, "timeout = 60"))
    url = postgres.create_database()
    with closing(Deployment(tmp_path, url, redis.url, env=ENV, **settings)) as site:
        site.env["DATABASE_URL"] = through(address, url) + options
        site.up()
        send_each(site, "before", "odd")
        site.wait_until(lambda: "odd" in calls(site) and service.requests)
        wait_for_replay(site, standby)

        lead_to(address, standby)
        ends = time.monotonic() + 7
        release(site)
        answer.set()
        check = site.cli("check", "--json", check=False)
        assert check.returncode == 1 and "It is a standby" in check.stdout
        site.wait_until(lambda: site.http.request("GET", f"{site.url}/readyz").status == 503)
        while time.monotonic() < ends:
            assert (site.send("refused"), site.http.request("GET", f"{site.url}/readyz").status) == (503, 503)
            time.sleep(0.2)
        # The connections to the standby stay open, as they do when a name is pointed elsewhere.
        address.target = postgres.port
        [(ended,)] = site.sql("SELECT now()")

        send_each(site, "after")
        site.wait_ready()
        site.settle()
        assert ran(site) == sorted(service.delivered()) == ["after", "before", "odd"]
        assert set(forwards(site).values()) == {"delivered"}
        assert site.sql("SELECT 1 FROM webhook_attempts WHERE error IS NOT NULL") == []
        beating = "SELECT DISTINCT role FROM webhook_heartbeats WHERE seen_at > :ended"
        site.wait_until(lambda: len(site.sql(beating, ended=ended)) == 3)
        assert "Traceback" not in site.logs()


@pytest.mark.parametrize("server", ["flask-gevent", "django-dev"])
def test_a_mounted_inbox_carries_on_when_the_standby_takes_over(tmp_path, postgres, address, server):
    url = postgres.create_database()
    with closing(Host(tmp_path, through(address, url), server)) as site:
        migrate(site).serve()
        assert site.send("before") == 202
        with closing(Postgres(standby_of=postgres, max_connections=200)) as successor:
            lead_to(address, successor)
            assert site.send("after") == 503
            successor.execute("SELECT pg_promote()")
            assert (site.send("after"), site.send("before")) == (202, 200)
            lead_to(address, postgres)


@postgresql_only
@pytest.mark.parametrize("driver", ["psycopg2", "psycopg"])
def test_the_applications_connection_leaves_a_standby(local, postgres, standby, address, monkeypatch, driver):
    """The claim is made on the primary, and only the connection that handlers use is led astray."""
    site = local(**acting(more=ONE_TRY))
    url = through(address, site.env["DATABASE_URL"])
    monkeypatch.setattr(site.inbox.application, "connect", lambda: __import__(driver).connect(url))
    monkeypatch.setattr("webhook_inbox.worker.worker.load_application", lambda *_: site.inbox.application)
    send_each(site, "a")
    wait_for_replay(site, standby)
    address.target = standby.port
    site.settle()
    assert (ran(site), results(site, "a")) == ([], [])
    address.target = postgres.port
    site.make_due()
    site.settle()
    assert (ran(site), results(site, "a")) == (["a"], ["processed"])


@postgresql_only
def test_a_handler_that_makes_its_transaction_read_only_has_failed(local):
    site = local(**acting(before="session.execute(text('SET TRANSACTION READ ONLY'))", more=ONE_TRY))
    site.send("odd")
    site.settle()
    assert site.statuses() == {"odd": "dead"}


@postgresql_only
def test_the_worker_and_the_relay_outlast_redis_being_a_replica(deploy, redis):
    site = deploy(**acting(more=ONE_TRY)).up()
    send_each(site, "before")
    site.wait_for("before")
    with closing(Redis()) as primary:
        redis.client.replicaof("127.0.0.1", primary.port)
        ends = time.monotonic() + 5
        send_each(site, "during")
        assert "It is a replica" in site.cli("check", "--json", check=False).stdout
        time.sleep(max(0, ends - time.monotonic()))
        redis.client.replicaof("NO", "ONE")
    send_each(site, "after")
    site.settle()
    assert (ran(site), results(site, "during")) == (["after", "before", "during"], ["processed"])
    assert all(process.is_running for process in site.processes.values())
    assert "Traceback" not in site.logs()
