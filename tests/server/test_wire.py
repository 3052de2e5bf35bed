"""What only real gunicorn shows: chunks, cut bodies, stalled senders, and a database that fails."""

import json
import socket
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from http.client import HTTPResponse

import pytest

from tests.support.sender import Signed, envelope, sign
from tests.support.servers import Postgres
from tests.support.site import PAY, Deployment

LIMIT = 100_000
# The answer is due after 2.5 s. This tells it from the 5 s timeouts behind it, on a slow machine too.
PROMPTLY = 4.5


def web_only(folder, database):
    site = Deployment(folder, database, config=PAY + f"max_body_bytes = {LIMIT}")
    site.cli("migrate")
    site.start("web", "--workers", "1")
    return site


@pytest.fixture(scope="module", params=["sqlite", "postgresql"])
def site(request, tmp_path_factory):
    database = request.getfixturevalue("postgres").create_database() if request.param != "sqlite" else None
    with closing(web_only(tmp_path_factory.mktemp("wire"), database)) as site:
        site.wait_ready()
        yield site


def head(signed, *extra):
    fields = [f"{name}: {value}" for name, value in signed.headers.items()]
    return "\r\n".join(["POST /webhooks/pay HTTP/1.1", "Host: inbox", *fields, *extra, "", ""]).encode()


def chunked(signed, size=50, end=b"0\r\n\r\n"):
    pieces = (signed.body[start : start + size] for start in range(0, len(signed.body), size))
    chunks = b"".join(b"%x\r\n%s\r\n" % (len(piece), piece) for piece in pieces)
    return head(signed, "Transfer-Encoding: chunked") + chunks + end


def connect(site):
    return socket.create_connection(("127.0.0.1", site.port), timeout=60)


def answer_on(connection):
    with closing(HTTPResponse(connection)) as answer:
        answer.begin()
        return answer.status, answer.read()


def exchange(site, request):
    with connect(site) as connection:
        connection.sendall(request)
        connection.shutdown(socket.SHUT_WR)
        return answer_on(connection)


@pytest.mark.parametrize("size", [0, LIMIT])
def test_a_chunked_body_is_stored_whole(site, size):
    signed = sign(envelope(f"chunked-{size}").ljust(size))
    assert exchange(site, chunked(signed)) == (202, b'{"status":"accepted"}')
    assert bytes(site.event(f"chunked-{size}").raw_payload) == signed.body
    assert site.post(signed).status == 200


def test_a_body_over_the_limit_gets_413_however_it_is_sent(site):
    over = sign(envelope("over").ljust(LIMIT + 1))
    assert exchange(site, chunked(over))[0] == 413
    # Signed as far as the limit, it would pass if it were cut there.
    assert exchange(site, chunked(Signed(over.body, sign(over.body[:LIMIT]).headers)))[0] == 413
    # A sender that writes it all before reading must still get to see the answer.
    for connection in ("keep-alive", "close"):
        huge = Signed(over.body.ljust(8 * 2**20), over.headers | {"Connection": connection})
        assert site.post(huge).status == 413
    assert site.event("over") is None


@pytest.mark.parametrize("size", [0, 50_000])
def test_a_body_shorter_than_its_length_gets_400(site, size):
    signed = sign(envelope("short").ljust(size))
    status, body = exchange(site, head(signed, f"Content-Length: {len(signed.body) + 1}") + signed.body)
    assert (status, "cut short" in json.loads(body)["error"], site.event("short")) == (400, True, None)


def test_broken_framing_gets_400(site):
    signed = sign(envelope("broken"))
    endings = [b"", b"zz\r\n", b"-1\r\n", b"5\r\nab", b"1\r\nabc\r\n0\r\n\r\n", b"0\r\nno colon\r\n\r\n"]
    requests = [chunked(signed, end=ending) for ending in endings]
    requests += [head(signed, f"Content-Length: {length}") + signed.body for length in ("-1", "ten", "1, 2")]
    assert [exchange(site, request)[0] for request in requests] == [400] * len(requests)
    assert site.event("broken") is None


def test_what_follows_a_broken_chunk_is_not_taken_for_a_request(site):
    inner = sign(envelope("inner"))
    with connect(site) as connection:
        connection.sendall(chunked(sign(envelope("outer")), end=b"zz\r\n"))
        assert answer_on(connection)[0] == 400
        with pytest.raises(ConnectionError):
            connection.sendall(head(inner, f"Content-Length: {len(inner.body)}") + inner.body)
            answer_on(connection)
    assert site.event("inner") is None


def test_headers_beyond_ascii_are_read_as_utf_8(site):
    def status(signed):
        return exchange(site, head(signed, f"Content-Length: {len(signed.body)}") + signed.body)[0]

    signed = sign(envelope("é🙂"))
    assert status(Signed(signed.body, signed.headers | {"X-Webhook-Signature": "sha256=é🙂"})) == 401
    assert status(signed) == 202
    assert site.event("é🙂").status == "received"


def test_a_sender_that_waits_for_100_continue_gets_it(site):
    signed = sign(envelope("continue"))
    with connect(site) as connection:
        connection.sendall(head(signed, f"Content-Length: {len(signed.body)}", "Expect: 100-continue"))
        assert connection.recv(12, socket.MSG_PEEK) == b"HTTP/1.1 100"
        connection.sendall(signed.body)
        assert answer_on(connection)[0] == 202


def test_200_stalled_senders_hold_up_nobody(site):
    small, large = sign(envelope("stalled-small")), sign(envelope("stalled-large").ljust(LIMIT))
    whole = [head(each, f"Content-Length: {len(each.body)}") + each.body for each in (small, large)]
    # Before the first byte, in the headers, in a small body, in a large one, and between chunks.
    cuts = [(whole[0], 0), (whole[0], 40), (whole[0], -10), (whole[1], -10), (chunked(small), -5)]
    with ExitStack() as stack:
        stalled = [(stack.enter_context(connect(site)), *cut) for cut in cuts * 40]
        for connection, request, cut in stalled:
            connection.sendall(request[:cut])
        passing = [sign(envelope(f"passing-{size}").ljust(size)) for size in (0, 1, 2, LIMIT)]
        assert [site.post(each).status for each in passing] == [202] * 4
        # Those in their bodies were waited for all along, not got rid of to make room.
        waited_for = [each for each in stalled if each[2] < 0]
        for connection, request, cut in waited_for:
            connection.sendall(request[cut:])
        statuses = [answer_on(connection)[0] for connection, _, _ in waited_for]
    assert sorted(statuses) == [200] * 118 + [202] * 2


def assert_turned_away(site, name):
    def timed(size):
        signed, started = sign(envelope(f"{name}-{size}").ljust(size)), time.monotonic()
        answer = site.post(signed)
        return answer.status, answer.headers.get("Retry-After"), time.monotonic() - started < PROMPTLY

    with ThreadPoolExecutor(10) as pool:
        assert set(pool.map(timed, [*range(9), LIMIT])) == {(503, "5", True)}
    assert site.http.request("GET", f"{site.url}/healthz").status == 200
    assert site.post(sign(envelope("forged"), secret="wrong")).status == 401


@contextmanager
def frozen(server):
    server.process.freeze()
    yield
    server.process.thaw()


@contextmanager
def down(server):
    server.crash()
    yield
    server.start()


def test_a_frozen_or_down_postgresql_gives_503_until_it_is_back(tmp_path):
    with closing(Postgres()) as server, closing(web_only(tmp_path, server.create_database())) as site:
        site.wait_ready()
        assert site.send("before") == 202
        for fault in (frozen, down):
            with fault(server):
                assert_turned_away(site, fault.__name__)
                assert site.http.request("GET", f"{site.url}/readyz").status == 503
            site.wait_ready()
            assert site.send(f"{fault.__name__}-0") == 202
        assert set(site.statuses()) == {"before", "frozen-0", "down-0"}
        assert "Traceback" not in site.logs()


@pytest.mark.parametrize("site", ["sqlite"], indirect=True)
def test_a_locked_sqlite_gives_503_but_still_answers_duplicates(site):
    assert site.send("before-the-lock") == 202
    with closing(sqlite3.connect(site.folder / "inbox.db", timeout=30)) as holder:
        holder.execute("BEGIN IMMEDIATE")
        assert_turned_away(site, "locked")
        assert site.send("before-the-lock") == 200
    assert site.send("locked-0") == 202
    assert [name for name in site.statuses() if name.startswith("locked")] == ["locked-0"]


@pytest.mark.parametrize("site", ["postgresql"], indirect=True)
def test_a_locked_table_gives_503_and_leaves_no_connection_waiting(site):
    waiting = "SELECT 1 FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND datname = current_database()"
    with site.engine.begin() as holder:
        holder.exec_driver_sql("LOCK webhook_events")
        assert site.send("behind-the-lock") == 503
        site.wait_until(lambda: not site.sql(waiting), 30)
    assert site.send("behind-the-lock") == 202
