"""Nothing unproven gets in, under any of the house schemes."""

import json
import time
from datetime import UTC, datetime

import pytest

from tests.support.sender import SECRET, Signed, envelope, sign
from webhook_inbox.providers import content

SCHEMES = ["generic", "generic-hex", "generic-bound"]
UNAUTHORIZED = (401, b'{"error":"unauthorized"}')
ROTATING = """
[sources.pay]
provider = "{scheme}"
keys = [{{ id = "1", env = "PAY_SECRET" }}, {{ id = "old", env = "OLD_SECRET", expires = {expires} }}]
"""


def source(scheme, name="pay", variable="PAY_SECRET"):
    return f'[sources.{name}]\nprovider = "{scheme}"\nkeys = [{{ id = "1", env = "{variable}" }}]\n'


def rotating(scheme, expires_in):
    return ROTATING.format(scheme=scheme, expires=datetime.fromtimestamp(time.time() + expires_in, UTC))


def answer(site, signed, source="pay"):
    answered = site.post(signed, source)
    return answered.status, answered.data


def is_empty(site):
    tables = ("events", "deliveries", "outbox", "fingerprints")
    return not any(site.sql(f"SELECT 1 FROM webhook_{table}") for table in tables)


def reasons(logged):
    return [line["reason"] for line in logged() if line.get("result") == "refused"]


@pytest.mark.parametrize("scheme", SCHEMES)
def test_any_changed_byte_is_refused(local, scheme):
    site = local(config=source(scheme))
    signed = sign(envelope("e1"), scheme=scheme)
    for index in range(len(signed.body)):
        changed = bytearray(signed.body)
        changed[index] ^= 1
        assert answer(site, Signed(bytes(changed), signed.headers)) == UNAUTHORIZED
    assert is_empty(site)
    assert site.post(signed).status == 202


@pytest.mark.parametrize("scheme", SCHEMES)
def test_only_fresh_timestamps_pass(local, scheme, logged):
    site = local(config=source(scheme))
    for age in (600, -600):
        assert answer(site, sign(envelope("e1"), scheme=scheme, age=age)) == UNAUTHORIZED
    assert is_empty(site)
    assert reasons(logged) == ["too_old", "from_the_future"]
    for age in (240, -240):
        assert site.post(sign(envelope(f"e{age}"), scheme=scheme, age=age)).status == 202


@pytest.mark.parametrize("scheme", ["generic", "generic-bound"])
def test_a_signed_body_under_another_id_is_refused(local, scheme):
    site = local(config=source(scheme))
    signed = sign(envelope("a"), scheme=scheme)
    assert site.post(signed).status == 202
    assert answer(site, Signed(signed.body, signed.headers | {"X-Webhook-Id": "b"})) == UNAUTHORIZED
    assert list(site.statuses()) == ["a"]


@pytest.mark.parametrize("backend", ["sqlite"])
def test_generic_bound_refuses_a_swapped_id_before_parsing(local, monkeypatch):
    site = local(config=source("generic-bound"))
    parsed, parse = [], content.parse_json
    monkeypatch.setattr(content, "parse_json", lambda body: parsed.append(body) or parse(body))
    signed = sign(envelope("a"), scheme="generic-bound")
    assert answer(site, Signed(signed.body, signed.headers | {"X-Webhook-Id": "b"})) == UNAUTHORIZED
    assert parsed == []
    assert site.post(signed).status == 202
    assert parsed == [signed.body]


@pytest.mark.parametrize("scheme", SCHEMES)
def test_a_retiring_key_works_until_it_expires(local, scheme, logged):
    site = local(config=rotating(scheme, 3600), env={"OLD_SECRET": "the-old-secret"})
    old = {"scheme": scheme, "secret": "the-old-secret", "key_id": "old"}
    assert site.post(sign(envelope("e1"), scheme=scheme)).status == 202
    assert site.post(sign(envelope("e2"), **old)).status == 202
    site.restart(rotating(scheme, -1))
    assert answer(site, sign(envelope("e3"), **old)) == UNAUTHORIZED
    assert answer(site, sign(envelope("e4"), scheme=scheme, secret="unknown", key_id="9")) == UNAUTHORIZED
    assert dict(site.sql("SELECT event_id, key_id FROM webhook_inbox")) == {"e1": "1", "e2": "old"}
    assert reasons(logged) == ["expired_key", "unknown_key" if scheme == "generic-bound" else "bad_signature"]


@pytest.mark.parametrize("backend", ["sqlite"])
def test_generic_bound_tries_only_the_named_key(local):
    site = local(config=rotating("generic-bound", 3600), env={"OLD_SECRET": "the-old-secret"})
    for key_id in ("old", "9"):
        assert answer(site, sign(envelope("e1"), scheme="generic-bound", key_id=key_id)) == UNAUTHORIZED


@pytest.mark.parametrize(
    ("scheme", "other_secret"), [("generic", "other"), ("generic-hex", "other"), ("generic-bound", SECRET)]
)
def test_a_delivery_fails_at_its_neighbour(local, scheme, other_secret):
    site = local(config=source(scheme) + source(scheme, "shop", "OTHER"), env={"OTHER": other_secret})
    assert answer(site, sign(envelope("e1"), scheme=scheme), "shop") == UNAUTHORIZED
    assert is_empty(site)
    own = sign(envelope("e1"), scheme=scheme, secret=other_secret, source="shop")
    assert site.post(own, "shop").status == 202


@pytest.mark.parametrize("backend", ["sqlite"])
@pytest.mark.parametrize("scheme", SCHEMES)
def test_missing_and_malformed_headers_get_the_same_401(local, scheme):
    site = local(config=source(scheme))
    signed = sign(envelope("e1"), scheme=scheme)
    for name in signed.headers.keys() - {"Content-Type"}:
        others = {other: value for other, value in signed.headers.items() if other != name}
        assert answer(site, Signed(signed.body, others)) == UNAUTHORIZED
        if (scheme, name) == ("generic-hex", "X-Webhook-Id"):
            # This scheme doesn't sign its ID.
            continue
        for value in ("", "é", "sha256=é\xff", "sha256=", "²", "-1", "1e9", "nan", "9" * 5000):
            assert answer(site, Signed(signed.body, others | {name: value})) == UNAUTHORIZED, (name, value)
    assert is_empty(site)


def test_generic_hex_takes_any_object(local):
    site = local(config=source("generic-hex"))
    bodies = {"e1": b'{"event":"payment.success","amount":50000}', "e2": b"{}"}
    for event_id, body in bodies.items():
        assert site.post(sign(body, event_id, scheme="generic-hex")).status == 202
    assert dict(site.sql("SELECT event_id, event_type FROM webhook_inbox")) == {
        "e1": "payment.success",
        "e2": "unknown",
    }


def test_logs_hold_no_secret_signature_or_payload(local, logged):
    site = local()
    private = {"card": "4242-private"}
    good = sign(envelope("e1", data=private))
    deliveries = [
        good,
        good,
        Signed(good.body + b" ", good.headers),
        Signed(good.body, good.headers | {"X-Webhook-Id": "other"}),
        sign(envelope("e1", at=1, data=private)),
        sign(envelope("e2", data=private), age=600),
        sign(envelope("e3", data=private)[:-1], "e3"),
        sign(envelope("e4", data=private, occurred_at="4242-private")),
        sign(envelope("e5", data=private, spec_version="2099")),
        sign(envelope("e6", "user.created", data=private)),
    ]
    assert [site.post(each).status for each in deliveries] == [
        202,
        200,
        401,
        401,
        200,
        401,
        400,
        400,
        202,
        202,
    ]
    site.settle()
    kinds = [line["log"] for line in logged()]
    assert (kinds.count("delivery"), kinds.count("outcome")) == (len(deliveries), 2)
    signatures = [each.headers["X-Webhook-Signature"].removeprefix("sha256=") for each in deliveries]
    assert [text for text in (SECRET, "4242-private", *signatures) if text in json.dumps(logged())] == []


def test_replay_needs_neither_the_key_nor_a_fresh_timestamp(local, monkeypatch):
    site = local(config=rotating("generic", 3600), env={"OLD_SECRET": "the-old-secret"})
    assert site.post(sign(envelope("e1", "refund.done"), secret="the-old-secret")).status == 202
    site.settle()
    assert site.statuses() == {"e1": "ignored"}
    long_ago = datetime.fromtimestamp(time.time() - 3 * 86400, UTC).strftime("%F %T.%f")
    site.sql("UPDATE webhook_events SET received_at = :at, signed_at = :at", at=long_ago)
    monkeypatch.delenv("OLD_SECRET")
    refunds = '[sources.pay.lifecycles.refund]\nevents = ["refund.*"]\nranks = ["asked", "done"]'
    site.restart(rotating("generic", -86400) + refunds)
    site.cli("replay", "e1")
    site.settle()
    assert (site.statuses(), site.state()) == ({"e1": "processed"}, "done")
