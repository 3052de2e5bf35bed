"""Who gets in."""

import re
import socket
import time
from http.client import HTTPConnection

import pytest

from tests.admin.shop import BEARER
from tests.support.sender import envelope, sign
from tests.support.site import ADMIN_TOKEN
from tests.support.waiting import free_port
from webhook_inbox.admin import throttle

pytestmark = pytest.mark.parametrize("backend", ["sqlite"])


def log_in(site, token=ADMIN_TOKEN, **options):
    return site.client.post("/inbox/login", data={"token": token}, **options)


def guarded_urls(site):
    for rule in site.client.application.extensions["admin"].application.url_map.iter_rules():
        if rule.endpoint not in ("dashboard.static", "dashboard.login", "dashboard.log_in"):
            url = re.sub("<[^>]*>", lambda part: "replay" if "verb" in part[0] else "1", rule.rule)
            yield from ((method, url) for method in rule.methods & {"GET", "POST"})


def test_every_route_needs_the_token(site):
    urls = list(guarded_urls(site))
    assert len(urls) > 20
    for method, url in urls:
        answer = site.client.open(url, method=method)
        if url.startswith("/inbox"):
            assert (answer.status_code, answer.location.split("?")[0]) == (303, "/inbox/login"), url
        else:
            assert (answer.status_code, answer.headers["WWW-Authenticate"]) == (401, "Bearer"), url


def test_everything_is_closed_without_a_token(site, monkeypatch):
    monkeypatch.setenv("INBOX_ADMIN_TOKEN", "")
    site.restart()
    for method, url in [*guarded_urls(site), ("POST", "/inbox/login")]:
        answer = site.client.open(url, method=method, headers={"Authorization": "Bearer "})
        assert answer.status_code == 403
        assert "INBOX_ADMIN_TOKEN" in answer.text
    assert site.send("e1") == 202


def test_a_login_opens_all_three_until_logout(site):
    assert log_in(site, "wrong").status_code == 401
    cookie = log_in(site, headers={"Origin": "https://inbox.example"}).headers["Set-Cookie"]
    assert all(flag in cookie for flag in ("HttpOnly", "SameSite=Lax", "Secure"))
    assert ADMIN_TOKEN not in cookie
    assert [site.client.get(url).status_code for url in ("/inbox", "/api/events", "/metrics")] == [200] * 3
    site.client.post("/inbox/logout", data={"csrf_token": csrf_token(site)})
    assert site.client.get("/api/events").status_code == 401


@pytest.mark.parametrize(("token", "status"), [(ADMIN_TOKEN, 200), ("another-token-altogether", 401)])
def test_a_session_outlives_a_restart_but_not_its_token(site, monkeypatch, token, status):
    log_in(site)
    cookie = site.client.get_cookie("inbox_session").value
    monkeypatch.setenv("INBOX_ADMIN_TOKEN", token)
    site.restart()
    site.client.set_cookie("inbox_session", cookie)
    assert site.client.get("/api/stats").status_code == status


def test_a_login_leads_only_into_the_dashboard(site):
    for wanted, given in {
        "/inbox/events?status=dead": "/inbox/events?status=dead",
        "//example.invalid": "/inbox/",
        "https://example.invalid/inbox": "/inbox/",
        "/inbox\r\nX: y": "/inbox/",
    }.items():
        assert log_in(site, query_string={"next": wanted}).location == given


def csrf_token(site):
    return re.search('name="csrf_token" value="([^"]+)"', site.client.get("/inbox").text)[1]


def test_a_session_changes_nothing_without_its_csrf_token(site):
    log_in(site)
    for url in (url for method, url in guarded_urls(site) if method == "POST"):
        for form in ({}, {"csrf_token": "wröng"}):
            assert site.client.post(url, data=form).status_code == 403, url
    pause, form = "/inbox/sources/pay/pause", {"csrf_token": csrf_token(site)}
    assert site.client.post(pause, data=form, headers={"Sec-Fetch-Site": "cross-site"}).status_code == 403
    assert site.cli_json("stats")["paused"] == []
    assert site.client.post(pause, data=form).status_code == 303
    assert site.cli_json("stats")["paused"] == ["pay"]
    assert site.client.post("/api/sources/pay/resume", headers={"X-CSRF-Token": form["csrf_token"]}).json == {
        "paused": False
    }


def test_wrong_tokens_are_limited_but_lock_out_no_session_or_other_address(site):
    log_in(site)
    stranger = site.client.application.test_client()
    for _ in range(throttle.MOST_FAILURES // 2):
        assert stranger.post("/inbox/login", data={"token": "guess"}).status_code == 401
        assert stranger.get("/metrics", headers={"Authorization": "Bearer guéss"}).status_code == 401
    for answer in (
        stranger.post("/inbox/login", data={"token": ADMIN_TOKEN}),
        stranger.get("/metrics", headers=BEARER),
    ):
        assert answer.status_code == 429
        assert 0 < int(answer.headers["Retry-After"]) <= 60
    assert site.client.get("/inbox").status_code == 200
    assert (
        stranger.get("/metrics", headers=BEARER, environ_base={"REMOTE_ADDR": "192.0.2.1"}).status_code == 200
    )


def test_the_limit_is_bounded_and_ends(backend, monkeypatch):
    limit = throttle.Throttle()
    for host in range(throttle.MOST_FAILURES):
        limit.note_failure(f"2001:db8::{host}")
    assert limit.wait("2001:db8::ffff")
    assert not limit.wait("2001:db8:1::1")
    for network in range(2 * throttle.MOST_CLIENTS):
        limit.note_failure(f"2001:db8:2:{network}::1")
    assert len(limit._failures) == throttle.MOST_CLIENTS + 1
    later = time.monotonic() + throttle.WINDOW_SECONDS
    monkeypatch.setattr(time, "monotonic", lambda: later)
    assert not limit.wait("2001:db8::1")


def test_deliveries_pay_nothing_for_the_dashboard(site):
    app = site.client.application
    assert site.send("e1") == 202
    assert not (app.secret_key or app.before_request_funcs or app.after_request_funcs)
    assert "application" not in vars(app.extensions["admin"])


def test_serve_can_keep_operators_on_a_port_of_their_own(deploy):
    site, port = deploy(), free_port()
    site.start("serve", "--admin-bind", f"127.0.0.1:{port}")
    site.wait_until(lambda: f"http://127.0.0.1:{port}/inbox (log in with INBOX_ADMIN_TOKEN" in site.logs())
    for path in ("/inbox", "/api/events", "/metrics"):
        for asked, claimed, status in ((port, site.port, 200), (site.port, port, 404)):
            headers = BEARER | {"Host": f"127.0.0.1:{claimed}"}
            assert (
                site.http.request("GET", f"http://127.0.0.1:{asked}{path}", headers=headers).status == status
            )
    assert [site.post(sign(envelope("e1")), port=each).status for each in (port, site.port)] == [404, 202]


def test_on_a_unix_socket_the_host_header_opens_nothing(deploy, tmp_path_factory):
    site, port, path = deploy(), free_port(), tmp_path_factory.mktemp("web") / "socket"
    (site.folder / ".env").write_text(f"INBOX_ADMIN_BIND=127.0.0.1:{port}\n")
    site.cli("migrate")
    site.start("web", "--bind", f"unix:{path}", "--workers", "1")
    site.wait_ready(port)
    connection = HTTPConnection("127.0.0.1", port)
    with socket.socket(socket.AF_UNIX) as connection.sock:
        connection.sock.connect(str(path))
        connection.request("GET", "/metrics", headers=BEARER)
        assert connection.getresponse().status == 404
    assert site.http.request("GET", f"http://127.0.0.1:{port}/metrics", headers=BEARER).status == 200
