"""What an operator is told of a server that is too old, of the wrong kind, or that turns us away."""

import sqlite3
from contextlib import closing

import pytest

from tests.checks.test_check import checked
from tests.support.servers import Redis
from tests.support.site import Deployment
from tests.support.waiting import free_port
from webhook_inbox.storage import postgresql


def complaints(site):
    """Of `check`, and of another command."""
    done = site.cli("migrate", check=False)
    assert done.returncode
    return [checked(site)["database"], done.stderr]


def test_a_database_that_is_too_old(local, monkeypatch):
    site = local()
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    monkeypatch.setattr(postgresql, "_OLDEST_VERSION", 99)
    for complaint in complaints(site):
        assert f"needs {'3.35' if site.is_sqlite else 99} or later" in complaint
        assert "running" not in complaint


@pytest.mark.parametrize("backend", ["postgresql"])
def test_only_a_database_that_is_down_is_said_to_be(local, postgres, monkeypatch):
    site = local()
    url = site.env["DATABASE_URL"]
    postgres.execute("CREATE ROLE crowded_out LOGIN CONNECTION LIMIT 0")
    for wrong, advice in {
        url.replace(str(postgres.port), str(free_port())): "Is it running",
        postgres.url("absent"): "Create that database",
        url.replace("inbox@", "absent@"): "Check the user and password",
        url.replace("inbox@", "crowded_out@"): "no connection to spare",
        url + "?sslmode=require": "Check the TLS options",
    }.items():
        monkeypatch.setenv("DATABASE_URL", wrong)
        assert all(advice in complaint for complaint in complaints(site)), complaints(site)


@pytest.mark.parametrize("backend", ["sqlite"])
def test_a_file_that_is_no_database(local, monkeypatch):
    site = local()
    monkeypatch.setenv("DATABASE_URL", f"sqlite:///{site.folder}/inbox.toml")
    assert all("Check the path" in complaint for complaint in complaints(site))


@pytest.mark.parametrize("backend", ["sqlite"])
def test_what_is_wrong_with_redis(local, monkeypatch):
    site = local()
    clustered = ["--cluster-enabled", "yes", "--cluster-port", free_port()]
    with closing(Redis(*clustered)) as cluster, closing(Redis("--requirepass", "unknown")) as locked:
        for url, advice in {
            cluster.url: "Redis Cluster",
            cluster.url[:-1] + "1": "Redis Cluster",
            locked.url: "Check the user and password",
            f"redis://127.0.0.1:{free_port()}": "Is Redis running",
        }.items():
            monkeypatch.setenv("REDIS_URL", url)
            assert advice in checked(site)["broker"]


def test_no_role_starts_on_redis_cluster(tmp_path):
    with closing(Redis("--cluster-enabled", "yes", "--cluster-port", free_port())) as cluster:
        cluster.client.execute_command("CLUSTER", "ADDSLOTS", *range(16384))
        with closing(Deployment(tmp_path, None, cluster.url)) as site:
            for process in [site.start(role) for role in ("relay", "worker", "serve")]:
                assert process.popen.wait(60) == 1
                assert "Redis Cluster" in process.output and "Traceback" not in process.output
