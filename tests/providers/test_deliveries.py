"""What each provider sends, and the answer that it needs."""

import gzip
import hashlib
import json
from urllib.parse import urlencode

import pytest

from tests.providers.rig import URL, VARIANTS, VERIFY_TOKEN, deliver, posted, provider, refusal, source_with
from webhook_inbox.providers.content import FORM

on_sqlite = pytest.mark.parametrize("backend", ["sqlite"])

ACCEPTED = b'{"status":"accepted"}'
# Those that need their own, for a duplicate too.
REPLIES = {
    "discord": (204, b""),
    "discord/interactions": (200, b'{"type":5}'),
    "gitlab": (200, ACCEPTED),
    "gitlab/signing_token": (200, ACCEPTED),
    "meta": (200, ACCEPTED),
    "paddle": (200, ACCEPTED),
    "slack": (200, b""),
    "twilio": (200, b"<Response/>"),
}


def answer(response):
    return response.status_code, response.data


def test_each_provider_gets_its_reply_and_a_repeat_is_stored_once(local):
    names = {variant: variant.replace("/", "-") for variant in VARIANTS}
    site = local(
        config="".join(provider(variant).table(name) for variant, name in names.items()).replace(
            "[sources.generic-bound]", "[sources.pay]"
        ),
        env={variable: key for variant in names for variable, key in provider(variant).env.items()},
    )
    for variant, name in (names | {"generic-bound": "pay"}).items():
        delivery = provider(variant).sample()
        first, second = deliver(site, delivery, name), deliver(site, delivery, name)
        assert answer(first) == REPLIES.get(variant, (202, ACCEPTED)), variant
        assert answer(second) == REPLIES.get(variant, (200, b'{"status":"duplicate"}')), variant
        assert (first.mimetype == "text/xml") == (variant == "twilio")
    site.settle()
    rows = site.sql("SELECT source, status FROM webhook_inbox")
    assert len(rows) == len(dict(rows)) == len(VARIANTS)
    assert {status for _, status in rows} == {"processed", "ignored"}


@on_sqlite
@pytest.mark.parametrize(
    ("variant", "body", "expected"),
    [
        ("slack", {"type": "url_verification", "challenge": "echo-me"}, (200, b"echo-me")),
        ("discord", {"type": 0}, (204, b"")),
        ("discord/interactions", {"type": 1, "id": "1"}, (200, b'{"type":1}')),
        ("github", {"zen": "Hello."}, (200, b'{"status":"ok"}')),
    ],
)
def test_a_handshake_is_answered_once_authenticated_and_not_stored(local, variant, body, expected):
    ours = provider(variant)
    site, delivery = ours.site(local), ours.sign(body, event_type="ping")
    assert answer(deliver(site, delivery)) == expected
    delivery.body += b" "
    assert answer(deliver(site, delivery)) == (401, b'{"error":"unauthorized"}')
    assert site.statuses() == {}


def subscription(token, mode="subscribe"):
    query = {"hub.mode": mode, "hub.verify_token": token, "hub.challenge": "<b>42"}
    return posted(b"", {}, urlencode(query), "GET")


@on_sqlite
def test_metas_challenge_is_echoed_as_plain_text_for_the_verify_token_only(local):
    site = provider("meta").site(local)
    response = deliver(site, subscription(VERIFY_TOKEN))
    assert (*answer(response), response.mimetype) == (200, b"<b>42", "text/plain")
    for wrong in (subscription("wrong"), subscription(""), subscription(VERIFY_TOKEN, "other")):
        assert deliver(site, wrong).status_code == 401
    assert refusal(source_with("secret", "meta", verify_token=None), subscription(""))[0] == 401


@on_sqlite
def test_a_standard_webhooks_challenge_is_answered_once_authenticated(local):
    ours = provider("standard_webhooks")
    site, delivery = ours.site(local), ours.sample()
    delivery.headers["webhook-challenge"] = "c"
    assert deliver(site, delivery).headers["webhook-challenge-response"].startswith("v1,")
    delivery.body += b" "
    assert "webhook-challenge-response" not in deliver(site, delivery).headers


@on_sqlite
@pytest.mark.parametrize(("variant", "limit"), [("github", 25 * 2**20), ("stripe", 5 * 2**20)])
def test_a_body_may_be_as_large_as_its_provider_sends(local, variant, limit):
    ours = provider(variant)
    site = ours.site(local)
    for size, status in ((limit, 202), (limit + 1, 413)):
        assert deliver(site, ours.sign(b'{"id": "e1"}'.ljust(size), "e1")).status_code == status
    assert site.sql("SELECT length(raw_payload) FROM webhook_inbox") == [(limit,)]


@pytest.mark.parametrize(
    ("variant", "form", "event_type", "resource_id"),
    [
        ("github", {"payload": '{"action": "opened", "issue": {"id": 7}}'}, "issues.opened", "7"),
        ("slack", {"command": "/deploy", "text": "now"}, "/deploy", None),
        ("slack", {"payload": '{"type": "block_actions"}'}, "block_actions", None),
        ("twilio", {"MessageSid": "SM1", "SmsStatus": "received", "Body": "hi"}, "received", "SM1"),
        ("twilio", {"CallSid": "CA1", "CallStatus": "ringing"}, "ringing", "CA1"),
    ],
)
def test_a_form_is_read(variant, form, event_type, resource_id):
    [item] = provider(variant).items(urlencode(form).encode(), "e1", "issues")
    assert (item.event_type, item.resource_id) == (event_type, resource_id)


def change(time, account="1"):
    return {"entry": [{"id": account, "time": time, "changes": [{"field": "account_update", "value": {}}]}]}


def midtrans(**fields):
    return {"transaction_id": "t1", "order_id": "o1", "transaction_status": "partial_refund"} | fields


def xendit(event, updated):
    return {"event": event, "data": {"id": "pm1", "updated": updated}}


@pytest.mark.parametrize(
    ("variant", "one", "other"),
    [
        ("discord", {"type": 1, "event": {"type": "A"}}, {"type": 1, "event": {"type": "B"}}),
        ("meta", change(1), change(2)),
        ("meta", change(1), change(1, account="2")),
        ("midtrans", midtrans(refund_amount="10.00"), midtrans(refund_amount="20.00")),
        ("twilio", b"CallSid=CA1&Digits=1", b"CallSid=CA1&Digits=2"),
        ("xendit", xendit("payment_method.activated", "1"), xendit("payment_method.activated", "2")),
    ],
)
def test_a_derived_id_is_the_same_on_a_retry_and_differs_for_another_event(variant, one, other):
    ours = provider(variant)
    [first], [retry], [second] = ours.items(one, age=60), ours.items(one), ours.items(other)
    assert first.event_id == retry.event_id != second.event_id


def test_a_twilio_callback_is_known_by_what_is_signed():
    def event_id(url, respell=lambda body: body):
        ours = provider("twilio")
        ours = type(ours)({}, source_with(ours.key, "twilio", public_url=url), ours.key, None)
        delivery = ours.sign(b"CallSid=CA1&Digits=1")
        delivery.body = respell(delivery.body)
        return ours.receive(delivery).items[0].event_id

    assert event_id(URL) == event_id(URL, lambda _: b"Digits=%31&CallSid=CA1&Digits=1")
    assert event_id(f"{URL}?step=1") != event_id(f"{URL}?step=2")


@on_sqlite
def test_a_twilio_form_split_at_other_places_is_held_as_a_twin(local):
    ours = provider("twilio")
    site, delivery = ours.site(local), ours.sign(b"MessageSid=SM1&MessageStatus=sent&SmsStatus=sent")
    deliver(site, delivery)
    delivery.body = b"MessageSid=SM1MessageStatussent&SmsStatus=sent"
    deliver(site, delivery)
    site.settle()
    assert site.statuses() == {"SM1:sent": "processed", "SM1MessageStatussent:sent": "quarantined"}


@pytest.mark.parametrize("variant", ["stripe", "github", "standard_webhooks"])
def test_a_content_encoding_that_is_untrue_changes_nothing(variant):
    ours = provider(variant)
    delivery = ours.sample()
    items = ours.receive(delivery).items
    delivery.headers["content-encoding"] = "gzip"
    assert ours.receive(delivery).items == items


def test_fields_that_are_signed_are_found_inside_gzip():
    ours = provider("adyen")
    delivery = ours.sample()
    delivery.body, delivery.headers["content-encoding"] = gzip.compress(delivery.body), "gzip"
    assert [item.event_id for item in ours.receive(delivery).items] == ["res_1:AUTHORISATION:true"]


@pytest.mark.parametrize("variant", ["stripe", "sendgrid", "meta", "xendit"])
def test_an_unknown_shape_is_kept_under_its_hash(local, variant):
    ours = provider(variant)
    site = ours.site(local)
    bodies = {b'{"new": "shape"}': "ignored", b"[]": "ignored", b"<xml/>": "quarantined", b"": "quarantined"}
    for body in [*bodies, *bodies]:
        assert deliver(site, ours.sign(body)).status_code in (200, 202)
    site.settle()
    assert site.statuses() == {hashlib.sha256(body).hexdigest(): status for body, status in bodies.items()}


@on_sqlite
@pytest.mark.parametrize("variant", ["github", "shopify", "razorpay"])
def test_a_captured_delivery_under_a_new_id_or_none_is_held_as_a_twin(local, variant):
    ours = provider(variant)
    site, delivery = ours.site(local), ours.sample()
    [name] = ours.source.profile.fields.event_id.headers
    for event_id in ("evt_1", "evt_2", ""):
        delivery.headers[name] = event_id
        deliver(site, delivery)
    site.settle()
    statuses = site.statuses()
    assert (statuses.pop("evt_1"), list(statuses.values())) == ("processed", ["quarantined"] * 2)


@on_sqlite
@pytest.mark.parametrize("variant", ["twilio", "square", "rfc9421"])
def test_a_signed_url_is_the_public_one_whatever_a_proxy_says(local, variant):
    ours = provider(variant)
    site = ours.site(local)
    elsewhere = ours.settings | {"public_url": "https://evil.example/webhooks/pay"}
    forger = type(ours)(elsewhere, source_with(ours.key, **elsewhere), ours.key, ours.private_key)
    proxied = {
        "Host": "evil.example",
        "X-Forwarded-Host": "evil.example",
        "X-Forwarded-Proto": "https",
        "Forwarded": "host=evil.example;proto=https",
    }
    for sender, is_taken in ((forger, False), (ours, True)):
        delivery = sender.sample()
        delivery.headers |= proxied
        assert (deliver(site, delivery).status_code < 300) == is_taken
    delivery.query = "added=1"
    assert deliver(site, delivery).status_code == 401


@on_sqlite
def test_a_twilio_get_is_stored_and_read_from_its_query(local):
    from twilio.request_validator import RequestValidator

    ours, query = provider("twilio"), "MessageSid=SM1&MessageStatus=delivered"
    site = ours.site(local)
    signature = RequestValidator(ours.key).compute_signature(f"{URL}?{query}", {})
    assert deliver(site, posted(b"", {"X-Twilio-Signature": signature}, query, "GET")).status_code == 200
    site.settle()
    assert site.state("SM1") == "delivered"


def test_a_json_body_is_read_as_json_under_a_forms_content_type():
    ours = provider("stripe")
    delivery = ours.sign(json.dumps({"id": "evt_1", "note": "a=b&id=evt_2"}).encode())
    delivery.headers["content-type"] = FORM
    assert ours.receive(delivery).items[0].event_id == "evt_1"
