"""What a destination is sent."""

import base64
import gzip
import json
import ssl
import subprocess
from decimal import Decimal

import pytest
from standardwebhooks import Webhook, WebhookVerificationError

from tests.forwarding.driving import ENV, forward, forwards, send_all
from tests.support.destination import FORWARD_SECRET
from tests.support.sender import envelope, sign
from tests.support.site import PAY
from webhook_inbox.config.errors import ConfigError
from webhook_inbox.providers import samples
from webhook_inbox.worker.handlers import load_handlers

MIDTRANS = """
[sources.pay]
provider = "midtrans"
keys = [{ id = "1", env = "PAY_SECRET" }]
"""
one_database = pytest.mark.parametrize("backend", ["sqlite"])


def test_the_envelope_says_where_the_resource_stands_and_keeps_numbers_exact(local, destination):
    service = destination()
    site = local(config=PAY + forward(f"{service.url}/in?a=%2F"), env=ENV)
    site.send("e1", "payment.pending")
    exact = b'{"amount": 0.1000000000000000055, "id": 123456789012345678901234567890}'
    site.post(sign(envelope("e2", at=60, data={"x": 1}).replace(b'{"x": 1}', exact)))
    send_all(site)

    request = service.requests[1]
    sent = json.loads(request.body, parse_float=Decimal)
    assert request.path == "/in?a=%2F"
    assert sent.pop("payload")["data"] == json.loads(exact, parse_float=Decimal)
    assert sent == {
        "source": "pay",
        "event_id": "e2",
        "event_type": "payment.paid",
        "resource_id": "r1",
        "occurred_at": "2026-01-01T00:01:00Z",
        "lifecycle": "payment",
        "outcome": "applied",
        "previous_state": "pending",
        "state": "paid",
        "sequence": int(request.headers["webhook-sequence"]),
        "superseded": False,
    }
    assert not [name for name in request.headers if name.startswith("x-webhook")]


@one_database
def test_the_reference_library_verifies_it_with_either_secret_of_a_rotation(local, destination):
    service = destination()
    new, stranger = (f"whsec_{base64.b64encode(word * 8).decode()}" for word in (b"next", b"else"))
    site = local(
        config=PAY + forward(service.url, 'secret_env = ["NEW", "FORWARD_SECRET"]'), env=ENV | {"NEW": new}
    )
    site.send("e1", data={"note": "naïve ☕"})
    send_all(site)

    [request] = service.requests
    for secret in (new, FORWARD_SECRET):
        assert Webhook(secret).verify(request.body, request.headers)["event_id"] == "e1"
    with pytest.raises(WebhookVerificationError):
        Webhook(stranger).verify(request.body, request.headers)


@one_database
@pytest.mark.parametrize("compress", [False, True])
def test_a_raw_body_is_the_original_bytes(local, destination, compress):
    service = destination()
    site = local(config=PAY + forward(service.url, 'body = "raw"'), env=ENV)
    body = envelope("e1", data={"note": "x" * 40_000}).replace(b", ", b",\r\n  ")
    signed = sign(gzip.compress(body) if compress else body, "e1")
    signed.headers |= {"Content-Encoding": "gzip"} if compress else {}
    assert site.post(signed).status == 202
    send_all(site)

    [request] = service.requests
    assert request.body == signed.body
    assert request.headers.get("content-encoding") == signed.headers.get("Content-Encoding")
    assert request.headers["webhook-outcome"] == "applied"


@one_database
def test_a_transform_and_extra_headers(local, destination):
    service = destination()
    keys = [
        'transform = "{order: resource_id, cents: payload.data.amount}"',
        'headers = { X-Team = "billing", Authorization = { env = "TOKEN" } }',
    ]
    site = local(config=PAY + forward(service.url, *keys), env=ENV | {"TOKEN": "Bearer abc"})
    site.send("e1", data={"amount": 250})
    send_all(site)

    [request] = service.requests
    assert request.json == {"order": "r1", "cents": 250}
    assert (request.headers["x-team"], request.headers["authorization"]) == ("billing", "Bearer abc")


@one_database
@pytest.mark.parametrize("body", ["envelope", "raw"])
@pytest.mark.parametrize("include", [False, True])
def test_a_reusable_signature_is_passed_on_only_if_asked_for(local, destination, body, include):
    service = destination()
    keys = [f'body = "{body}"', f"include_credentials = {json.dumps(include)}"]
    site = local(config=MIDTRANS + forward(service.url, *keys), env=ENV)
    source = site.inbox.config.sources["pay"]
    sample, _ = samples.sample(source, "e1", None, "order-1", None, 1e9)
    delivery = samples.signed(source, sample, 1e9)
    assert site.post(delivery).status < 300
    send_all(site)

    [request] = service.requests
    assert (json.loads(delivery.body)["signature_key"].encode() in request.body) == include


def test_triggers_and_filters_choose_what_is_forwarded(local, destination):
    moves, once = destination(), destination()
    config = PAY + forward(moves.url, on="transition")
    site = local(config=config + forward(once.url, 'states = ["@paid"]', name="once", on="first"), env=ENV)
    for number, state in enumerate(["pending", "paid", "created", "paid", "settled"]):
        site.send(f"e{number}", f"payment.{state}")
    send_all(site)
    send_all(site, "once")

    assert moves.delivered() == ["e0", "e1", "e4"]
    assert once.delivered() == ["e1"]


def test_nothing_is_forwarded_for_an_event_that_rolls_back(local, destination):
    service = destination()
    failing = '[handlers.fail]\nsource = "pay"\non = "event"\ncall = "hooks:fail"'
    hooks = "def fail(event, session): assert event.attempt > 1"
    site = local(config=PAY + forward(service.url) + failing, hooks=hooks, env=ENV)
    site.send("e1")
    send_all(site)
    assert (service.requests, forwards(site)) == ([], {})

    site.make_due()
    send_all(site)
    assert service.delivered() == ["e1"]


@one_database
def test_a_redirect_is_not_followed_and_a_long_reply_is_cut(local, destination):
    elsewhere = destination()
    service = destination(lambda _: (307, {"location": elsewhere.url}, b"\0moved" * 1_000_000))
    site = local(config=PAY + forward(service.url), env=ENV)
    site.send("e1")
    send_all(site)

    [(status, reply, error)] = site.sql("SELECT status_code, reply, error FROM webhook_forward_attempts")
    assert (status, error, elsewhere.requests) == (307, "HTTP 307: redirects aren't followed", [])
    assert "moved" in reply and reply.count("moved") < 200


@one_database
def test_an_untrusted_certificate_is_refused(local, destination, tmp_path):
    pem = tmp_path / "self-signed.pem"
    command = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=127.0.0.1 -days 1".split()  # noqa: SIM905
    subprocess.run([*command, "-keyout", pem, "-out", pem], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(pem)
    service = destination(tls=tls)
    site = local(config=PAY + forward(f"{service.url}/?token=hidden"), env=ENV)
    site.send("e1")
    send_all(site)

    [(error,)] = site.sql("SELECT last_error FROM webhook_forwards")
    assert service.requests == []
    assert "CERTIFICATE_VERIFY_FAILED" in error and "hidden" not in error


@one_database
@pytest.mark.parametrize(
    ("table", "cause"),
    [
        (forward("http://example.com/in"), "use https://"),
        (forward("https://user:word@example.com/"), "must not hold credentials"),
        (forward("file:///etc/hostname"), "starts with https://"),
        (forward("https://example.com/", 'secret_env = "UNSET"'), "UNSET is not set"),
        (forward("https://example.com/", 'secret_env = "PAY_SECRET"'), "must be whsec_"),
        (forward("https://example.com/", 'headers = { Webhook-Id = "1" }'), "is set by the inbox"),
        (forward("https://example.com/", 'headers = { A = "1\\nB: 2" }'), "one line of ASCII"),
        (forward("https://example.com/", 'body = "raw"', 'transform = "state"'), "takes no transform"),
    ],
)
def test_a_mistake_stops_start_up(local, table, cause):
    with pytest.raises(ConfigError, match=cause):
        load_handlers(local(config=PAY + table, env=ENV).inbox.config)
