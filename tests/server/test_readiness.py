"""/readyz and `check` pass only while a delivery could be stored."""

import resource
from contextlib import closing, contextmanager

import pytest

from tests.checks.test_check import checked
from tests.support.servers import Postgres
from webhook_inbox.checks import check
from webhook_inbox.server import health


@pytest.fixture(autouse=True)
def every_request_writes(monkeypatch):
    monkeypatch.setattr(health, "_WRITE_EVERY_SECONDS", 0)


@contextmanager
def full_disk(site):
    if site.is_sqlite:
        # No file of this process may grow past the size of SQLite's log, which is where a commit goes.
        before = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, ((site.folder / "inbox.db-wal").stat().st_size, before[1]))
        try:
            yield
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, before)
    else:
        site.sql("CREATE FUNCTION no_room() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE disk_full; END'")
        site.sql("CREATE TRIGGER no_room BEFORE INSERT ON webhook_deliveries EXECUTE FUNCTION no_room()")
        yield
        site.sql("DROP FUNCTION no_room CASCADE")


def test_a_full_disk(local):
    site = local()
    assert site.client.get("/readyz").status_code == 200
    with full_disk(site):
        statuses = site.send("e"), site.client.get("/readyz").status_code
        found = checked(site)["storing"]
    assert statuses == (503, 503)
    assert found.startswith("fail") and "disk" in found and "running" not in found
    assert (site.client.get("/readyz").status_code, checked(site)["storing"][:4]) == (200, "pass")
    assert site.sql("SELECT count(*) FROM webhook_deliveries") == [(0,)]


@pytest.mark.parametrize("backend", ["postgresql"])
def test_a_primary_that_was_set_read_only(local, postgres):
    site = local()
    name = site.engine.url.database
    postgres.execute(f"ALTER DATABASE {name} SET default_transaction_read_only = on")
    site.inbox.database.engine.dispose()
    assert (site.send("e"), site.client.get("/readyz").status_code) == (503, 503)
    assert "read-only" in checked(site)["storing"]
    postgres.execute(f"ALTER DATABASE {name} RESET default_transaction_read_only")
    assert (site.send("e"), site.client.get("/readyz").status_code) == (202, 200)


@pytest.mark.parametrize("backend", ["postgresql"])
class TestSynchronousStandby:
    @pytest.fixture
    def postgres(self):
        with closing(Postgres()) as server:
            yield server

    def test_check_does_not_wait_for_one_that_is_down(self, postgres, local, monkeypatch):
        site = local()
        monkeypatch.setattr(check, "_COMMIT_SECONDS", 1)
        postgres.execute("ALTER SYSTEM SET synchronous_standby_names = 'absent'")
        postgres.crash()
        postgres.start()
        assert "synchronous standby" in checked(site)["storing"]
