"""Requests that share a commit."""

import hmac
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime

import pytest
from sqlalchemy import event

from tests.support.sender import SECRET, Signed, envelope, sign
from tests.support.site import PAY
from webhook_inbox.ingest.batch import IngestBatch
from webhook_inbox.ingest.delivery import VerifiedDelivery
from webhook_inbox.ingest.group_commit import GroupCommit, Unavailable, _Pending
from webhook_inbox.providers.delivery import Delivery
from webhook_inbox.storage.database import Busy


def verify(site, signed):
    source, now = site.inbox.config.sources["pay"], datetime.now(UTC)
    headers = {name.lower(): value for name, value in signed.headers.items()}
    verified = source.receive(Delivery("POST", "", headers, signed.body), now.timestamp())
    return VerifiedDelivery(source, verified, signed.body, now)


def commit_together(site, *deliveries):
    """Which requests meet in a group is chance, so this makes the group itself."""
    group = [_Pending(verify(site, signed)) for signed in deliveries]
    GroupCommit(site.inbox.database)._store_group(group)
    return ["unavailable" if isinstance(t.answer, Unavailable) else t.answer[0].is_new for t in group]


@contextmanager
def inserts_failing(site, table, condition):
    if site.is_sqlite:
        fail = "BEGIN SELECT raise(ABORT, 'no'); END"
        site.sql(f"CREATE TRIGGER fault BEFORE INSERT ON {table} WHEN NEW.{condition} {fail}")
    else:
        site.sql(f"ALTER TABLE {table} ADD CONSTRAINT fault CHECK (NOT {condition})")
    yield
    site.sql("DROP TRIGGER fault" if site.is_sqlite else f"ALTER TABLE {table} DROP CONSTRAINT fault")


def test_a_bad_row_does_not_harm_its_group(local):
    site = local()
    with inserts_failing(site, "webhook_events", "event_id = 'bad'"):
        answers = commit_together(site, *(sign(envelope(name)) for name in ("a", "bad", "c", "a")))
    assert answers == [True, "unavailable", True, False]
    assert site.sql("SELECT count(*) FROM webhook_deliveries") == [(2,)]
    site.settle()
    assert site.statuses() == {"a": "processed", "c": "processed"}


def test_an_event_is_never_stored_without_its_outbox_row(local):
    site = local()
    with inserts_failing(site, "webhook_outbox", "channel = 'pay'"):
        answer = site.post(sign(envelope("e1")))
    assert (answer.status, answer.headers["Retry-After"], site.statuses()) == (503, "5", {})
    assert site.send("e1") == 202


def test_a_twin_and_its_replacement_may_share_a_group(local):
    site = local(config=PAY.replace("generic", "generic-hex"))
    first, real = (sign(envelope(name), scheme="generic-hex") for name in ("a", "b"))
    twin = sign(first.body, "b", scheme="generic-hex", timestamp=first.headers["X-Webhook-Timestamp"])
    assert commit_together(site, first, twin, real, real) == [True, True, True, False]
    assert site.statuses() == {"a": "received", "b": "received"}
    assert bytes(site.event("b").raw_payload) == real.body


def test_a_group_that_another_process_overtook_writes_nothing(local):
    site = local()
    with site.inbox.database.connect() as connection:
        batch = IngestBatch(connection, [verify(site, sign(envelope(name))) for name in ("a", "b")])
        assert site.send("b") == 202
        site.inbox.database.begin_writing(connection)
        with pytest.raises(Busy):
            batch.write()
    assert list(site.statuses()) == ["b"]


def test_several_processes_accept_each_event_once(local):
    site = local()
    processes = [GroupCommit(site.inbox.database) for _ in range(3)]
    work = [(each, verify(site, sign(envelope(f"e{number}")))) for number in range(50) for each in processes]
    with ThreadPoolExecutor(12) as pool:
        results = list(pool.map(lambda pair: pair[0].store(pair[1])[0], work))
    assert sum(result.is_new for result in results) == 50
    for table in ("events", "deliveries", "outbox"):
        assert site.sql(f"SELECT count(*) FROM webhook_{table}") == [(50,)]


def test_a_full_database_gives_503_and_still_answers_duplicates(local):
    site = local()
    assert site.send("before") == 202
    engine = site.inbox.database.engine
    if site.is_sqlite:
        # The limit is a connection's, and can't go below the present size.
        event.listen(engine, "checkout", lambda driver, *_: driver.execute("PRAGMA max_page_count=1"))
    else:
        site.sql("CREATE FUNCTION no_room() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE disk_full; END'")
        site.sql("CREATE TRIGGER no_room BEFORE INSERT ON webhook_events EXECUTE FUNCTION no_room()")
    answer = site.post(sign(envelope("e1").ljust(500_000)))
    assert (answer.status, answer.headers["Retry-After"]) == (503, "5")
    assert (site.send("before"), list(site.statuses())) == (200, ["before"])


def test_each_delivery_of_a_group_keeps_its_own_bytes_and_headers(local):
    site = local(config=PAY.replace("generic", "generic-hex"))
    bodies = {"a": b'{"text": "\\u0000"}', "b": '{"text": "é"}'.encode("utf-16"), "c": b"x=1"}
    group = [sign(body, name, scheme="generic-hex") for name, body in bodies.items()]
    group[1].headers["X-Note"] = '\0é"\\'
    group[2].headers["Content-Type"] = "application/x-www-form-urlencoded"
    assert commit_together(site, *group) == [True] * 3
    assert {name: bytes(site.event(name).raw_payload) for name in bodies} == bodies
    stored = site.sql("SELECT headers FROM webhook_deliveries ORDER BY id")
    assert [json.loads(headers).get("x-note") for (headers,) in stored] == [None, '\0é"\\', None]


def test_an_empty_body_is_stored_where_the_provider_requires_no_field(local):
    site = local(config=PAY.replace("generic", "github"))
    signature = hmac.digest(SECRET.encode(), b"", "sha256").hex()
    headers = {
        "X-Hub-Signature-256": f"sha256={signature}",
        "X-GitHub-Delivery": "e1",
        "X-GitHub-Event": "push",
    }
    assert site.post(Signed(b"", headers)).status == 202
    assert bytes(site.event("e1").raw_payload) == b""
