"""Mounted in a Flask or Django application, on each kind of server."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest

from tests.mounting.hosts import SECRETS, SERVERS, Host
from tests.support.sender import envelope, sign
from tests.support.servers import Postgres
from webhook_inbox.config.database import database_url
from webhook_inbox.storage import schema
from webhook_inbox.storage.postgresql import PostgreSQL
from webhook_inbox.storage.sqlite import SQLite

ON_SQLITE = ["flask-dev", "flask-gevent", "django-dev"]


def migrate(site):
    """In this process, which is quicker than the command."""
    database = (SQLite if site.is_sqlite else PostgreSQL)(database_url(site.env["HOST_DATABASE"]))
    schema.upgrade(database)
    database.engine.dispose()
    return site


@pytest.fixture
def host(tmp_path):
    with ExitStack() as stack:
        yield lambda server, database=None: stack.enter_context(closing(Host(tmp_path, database, server)))


@pytest.mark.parametrize("server", SERVERS)
def test_a_host_receives_deliveries(host, server, request):
    database = None if server in ON_SQLITE else request.getfixturevalue("postgres").create_database()
    site = migrate(host(server, database)).serve()
    before = site.request("GET", "/own").json()

    # At once, so that the first requests race to start the receiver.
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(site.post, [sign(envelope(f"e{number // 2}")) for number in range(40)]))
    assert sorted(answer.status for answer in answers) == [200] * 20 + [202] * 20
    answers.append(site.post(sign(envelope("forged"), secret="wrong")))
    answers.append(site.post(sign(envelope("e1")), "nope"))
    answers.append(site.request("GET", "/hooks/webhooks/pay"))
    assert [answer.status for answer in answers[-3:]] == [401, 404, 405]
    assert {answer.headers["X-Host"] for answer in answers} == {"yes"}

    large, chunked = (sign(envelope(name).ljust(200_000)) for name in ("large", "chunked"))
    assert site.post(large, "pay/").status == 202
    assert bytes(site.event("large").raw_payload) == large.body
    # Django's development server can't read chunks.
    if server != "django-dev":
        chunked.body = iter([chunked.body[:100], chunked.body[100:]])
        assert site.post(chunked).status == 202

    form = sign(b"text=%7b+x", "form", scheme="generic-hex", secret=SECRETS["FORM_SECRET"])
    form.headers["Content-Type"] = "application/x-www-form-urlencoded"
    bound = sign(envelope("bound"), scheme="generic-bound", source="bound", secret=SECRETS["BOUND_SECRET"])
    assert [site.post(form, "form").status, site.post(bound, "bound").status] == [202, 202]

    duplicates = "SELECT value FROM webhook_counters WHERE minute = 0 AND label = 'duplicate'"
    site.wait_until(lambda: site.sql(duplicates) == [(20,)])
    site.wait_until(lambda: site.sql("SELECT 1 FROM webhook_heartbeats WHERE role = 'web'"))

    assert site.request("GET", "/own").json() == before
    assert "gevent" in server or not before.get("gevent")
    assert site.request("POST", "/own").status in (400, 403), "the host's CSRF protection is still on"
    assert "Traceback" not in site.logs()
    if "dev" not in server:
        site.http.clear()
        assert site.processes["host"].stop() == 0
        assert site.sql("SELECT * FROM webhook_heartbeats") == []


@pytest.mark.parametrize("server", ["flask-sync", "flask-gevent-preload", "django-gevent"])
def test_a_frozen_database_gives_503_and_the_host_goes_on(host, server):
    with closing(Postgres()) as postgres:
        site = migrate(host(server, postgres.create_database())).serve()
        assert site.send("before") == 202
        postgres.process.freeze()
        answer = site.post(sign(envelope("e1")))
        assert (answer.status, answer.headers["Retry-After"]) == (503, "5")
        assert site.request("GET", "/own").status == 200
        postgres.process.thaw()
        assert site.send("e1") == 202


@pytest.mark.parametrize("server", ["flask-sync", "django-sync-preload"])
def test_each_mistake_in_the_setup_is_logged_and_gives_503_until_it_is_fixed(host, server):
    site = host(server)
    path, secret = site.folder / "inbox.toml", site.env.pop("PAY_SECRET")
    config = path.read_text()
    path.write_text("[sources")
    site.serve()
    for cause, fix in (
        ("inbox.toml", lambda: path.write_text(config)),
        ("PAY_SECRET is not set", lambda: (site.folder / ".env").write_text(f"PAY_SECRET={secret}")),
        ("`webhook-inbox migrate`", lambda: site.cli("migrate")),
    ):
        answer = site.post(sign(envelope("e1")))
        assert (answer.status, answer.headers["Retry-After"]) == (503, "5")
        assert (cause in site.logs(), cause.encode() in answer.data) == (True, False)
        assert site.request("GET", "/own").status == 200
        fix()
    assert site.send("e1") == 202


@pytest.mark.parametrize(("server", "prefix"), [("flask-sync", ""), ("django-sync-preload", "/acme")])
def test_send_reaches_a_host_under_a_script_name(host, server, prefix):
    site = migrate(host(server))
    site.env["SCRIPT_NAME"] = "/shop"
    site.serve().cli("send", "bound", "--id", "e1", "--url", f"{site.url}/shop{prefix}/hooks")
    assert site.statuses() == {"e1": "received"}
