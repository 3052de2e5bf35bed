"""The answers of the HTTP table that need no real server, and the limits."""

import json

import pytest

from tests.support.sender import envelope, sign
from tests.support.site import PAY


def error(answer):
    return answer.status, json.loads(answer.data)["error"]


def test_a_new_event_is_stored_with_its_outbox_row_and_a_duplicate_is_not(local):
    site = local()
    signed = sign(envelope("e1"))
    answers = [site.post(signed), site.post(signed)]
    assert [(each.status, each.data) for each in answers] == [
        (202, b'{"status":"accepted"}'),
        (200, b'{"status":"duplicate"}'),
    ]
    for table in ("events", "deliveries", "outbox"):
        assert site.sql(f"SELECT count(*) FROM webhook_{table}") == [(1,)]
    event = site.event("e1")
    assert (event.status, event.freshness, bytes(event.raw_payload)) == ("received", "fresh", signed.body)


def test_a_duplicate_with_another_body_is_logged_and_changes_nothing(local, logged):
    site = local()
    assert [site.send("e1", kind) for kind in ("order.paid", "order.paid", "order.refunded")] == [
        202,
        200,
        200,
    ]
    assert [line.get("body_differs") for line in logged()] == [None, False, True]
    assert site.event("e1").event_type == "order.paid"


def test_one_id_at_two_sources_is_two_events(local):
    site = local(config=PAY + PAY.replace("pay]", "shop]").replace("PAY_", "SHOP_"), env={"SHOP_SECRET": "s"})
    assert site.send("e1") == 202
    assert site.post(sign(envelope("e1"), secret="s"), "shop").status == 202


@pytest.mark.parametrize("backend", ["sqlite"])
def test_an_authentic_but_unusable_body_gets_400_with_the_cause(local):
    site = local()
    causes = {
        b"": "not valid JSON",
        b'{"event_id": "e1",': "not valid JSON",
        b'{"event_id": "\xff"}': "not valid UTF-8",
        b"[]": "not a JSON object",
        b"null": "not a JSON object",
        b'{"n": ' + b"9" * 5000 + b"}": "number too large",
        envelope(None): "event_id is missing",
        envelope("e1", None): "event_type is missing",
        envelope("e1", resource_id=""): "resource_id is missing",
        envelope("e1", spec_version=None): "spec_version is missing",
        envelope("e1", resource_id={"id": 1}): "resource_id must be a string or a number",
        envelope("e1", occurred_at="03/01/2027"): "occurred_at is not an RFC 3339 time",
        envelope("e1", occurred_at="0001-01-01T00:00:00+14:00"): "occurred_at is not an RFC 3339 time",
        envelope("e1", occurred_at=[]): "occurred_at is not an RFC 3339 time",
    }
    for body, cause in causes.items():
        status, message = error(site.post(sign(body, "e1")))
        assert (status, cause in message) == (400, True), (body[:80], message)
    assert site.statuses() == {}


@pytest.mark.parametrize("backend", ["sqlite"])
def test_an_unknown_source_gets_404_and_another_method_405(local):
    site = local()
    for name in ("nope", "PAY", "%00", "%ff", "%ED%A0%80"):
        assert error(site.post(sign(envelope("e1")), name)) == (404, "no source has this name")
    for method in ("GET", "HEAD", "PUT", "PATCH", "DELETE", "OPTIONS"):
        answer = site.client.open("/webhooks/pay", method=method)
        assert (answer.status_code, answer.headers["Allow"]) == (405, "POST")
    assert site.post(sign(envelope("e1")), "pay/").status == 202


@pytest.mark.parametrize(("setting", "limit"), [("", 5 * 2**20), ("max_body_bytes = 1000", 1000)])
def test_a_body_may_be_as_large_as_the_limit(local, setting, limit):
    site = local(config=PAY + setting)
    over = site.post(sign(envelope("e1").ljust(limit + 1)))
    assert error(over) == (413, f"the body is larger than {limit} bytes")
    assert site.post(sign(envelope("e1").ljust(limit))).status == 202
    assert len(site.event("e1").raw_payload) == limit


def test_json_may_nest_100_levels(local):
    site = local()

    def nested(levels):
        inner = b"[" * (levels - 1) + b"]" * (levels - 1)
        return sign(envelope("e1")[:-1] + b', "deep": ' + inner + b"}", "e1")

    for levels in (101, 100_000):
        assert error(site.post(nested(levels))) == (400, "the body is JSON nested deeper than 100 levels")
    assert site.post(nested(100)).status == 202
    site.settle()
    assert site.state() == "paid"


def test_ids_may_be_255_characters_of_any_width(local):
    site = local()
    # No two alike, so that PostgreSQL can't compress its index entries.
    wide = "".join(chr(0x20000 + number * 7919 % 40000) for number in range(255))
    # WSGI hands a header's UTF-8 over as latin-1.
    signed = sign(envelope(wide, resource_id=wide[::-1]), wide.encode().decode("latin-1"))
    assert site.post(signed).status == 202
    site.settle()
    assert (site.statuses(), site.state(wide[::-1])) == ({wide: "processed"}, "paid")
    assert error(site.post(sign(envelope("e" * 256)))) == (400, "event_id is longer than 255 characters")


def test_an_unknown_type_is_ignored_and_an_unknown_version_quarantined(local):
    site = local()
    assert site.send("type", "user.created") == 202
    # Another version may have another shape.
    assert site.send("version", resource_id=None, spec_version="2099-01-01") == 202
    site.settle()
    assert site.statuses() == {"type": "ignored", "version": "quarantined"}
    assert "2099-01-01" in site.event("version").last_error

    site.restart(PAY + 'on_unknown_version = "reject"')
    status, message = error(site.post(sign(envelope("rejected", spec_version="2099-01-01"))))
    assert (status, "2024-06-01" in message, site.event("rejected")) == (400, True, None)


def test_a_quarantined_version_runs_once_it_is_known_and_replayed(local):
    site = local()
    assert site.send("e1", spec_version="2099-01-01") == 202
    assert site.send("e1", spec_version="2099-01-01") == 200
    site.restart(PAY + "spec_versions = [2024-06-01, 2099-01-01]")
    site.cli("replay", "e1")
    site.settle()
    assert (site.statuses(), site.state()) == ({"e1": "processed"}, "paid")


def test_readyz_asks_for_the_migration(local):
    site = local()
    assert site.client.get("/readyz").status_code == 200
    site.sql("DELETE FROM webhook_alembic_version")
    answer = site.client.get("/readyz")
    assert (answer.status_code, "webhook-inbox migrate" in answer.text) == (503, True)
    assert site.client.get("/healthz").status_code == 200
