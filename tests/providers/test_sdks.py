"""The providers' own libraries and we agree: we take what they sign, and they take what we sign."""

import base64
import json
import time
from datetime import UTC, datetime
from types import SimpleNamespace
from urllib.parse import urlencode

import pytest
from werkzeug.datastructures import Headers, MultiDict

from tests.providers.rig import URL, posted, provider, refusal, source_with
from webhook_inbox.providers.content import FORM

TEXT = '{"id": "evt_1", "event_id": "evt_1",\r\n "note": "café ☕ \\u2028", "amount": 19.90}\n'
BODY = TEXT.encode()


def ids(source, delivery):
    return [item.event_id for item in source.receive(delivery, time.time()).items]


def stripe_takes(key, delivery):
    from stripe import SignatureVerificationError, WebhookSignature

    try:
        return WebhookSignature.verify_header(delivery.body, delivery.headers["stripe-signature"], key, 300)
    except SignatureVerificationError:
        return False


def standard_webhooks_takes(key, delivery):
    from standardwebhooks.webhooks import Webhook

    return _verifies(Webhook(key), delivery)


def svix_takes(key, delivery):
    from svix.webhooks import Webhook

    return _verifies(Webhook(key), delivery)


def _verifies(webhook, delivery):
    from standardwebhooks.webhooks import WebhookVerificationError

    try:
        webhook.verify(delivery.body, delivery.headers)
    except WebhookVerificationError:
        return False
    return True


def slack_takes(key, delivery):
    from slack_sdk.signature import SignatureVerifier

    return SignatureVerifier(key).is_valid_request(delivery.body, delivery.headers)


def paddle_takes(key, delivery):
    from paddle_billing.Notifications import Secret, Verifier

    request = SimpleNamespace(headers=Headers(delivery.headers), body=delivery.body)
    return Verifier(300).verify(request, Secret(key))


def razorpay_takes(key, delivery):
    from razorpay import Utility, errors

    try:
        signature = delivery.headers["x-razorpay-signature"]
        return Utility().verify_webhook_signature(delivery.body.decode(), signature, key)
    except errors.SignatureVerificationError:
        return False


def square_takes(key, delivery):
    from square.utils.webhooks_helper import verify_signature

    return verify_signature(
        request_body=delivery.body.decode(),
        signature_header=delivery.headers["x-square-hmacsha256-signature"],
        signature_key=key,
        notification_url=URL,
    )


def twilio_takes(key, delivery):
    from twilio.request_validator import RequestValidator

    signature = delivery.headers["x-twilio-signature"]
    return RequestValidator(key).validate(f"{URL}?{delivery.query}", delivery.body.decode(), signature)


def sendgrid_takes(key, delivery):
    from sendgrid.helpers.eventwebhook import EventWebhook, EventWebhookHeader

    headers = Headers(delivery.headers)
    return EventWebhook("".join(key.splitlines()[1:-1])).verify_signature(
        delivery.body.decode(), headers[EventWebhookHeader.SIGNATURE], headers[EventWebhookHeader.TIMESTAMP]
    )


def discord_takes(key, delivery):
    from discord_interactions import verify_key

    raw_key = base64.b64decode(key.splitlines()[1])[-32:]
    signature, timestamp = delivery.headers["x-signature-ed25519"], delivery.headers["x-signature-timestamp"]
    return verify_key(delivery.body, signature, timestamp, raw_key.hex())


VERIFIERS = {
    "discord": discord_takes,
    "gitlab/signing_token": standard_webhooks_takes,
    "paddle": paddle_takes,
    "razorpay": razorpay_takes,
    "sendgrid": sendgrid_takes,
    "slack": slack_takes,
    "square": square_takes,
    "standard_webhooks": standard_webhooks_takes,
    "stripe": stripe_takes,
    "svix": svix_takes,
    "twilio": twilio_takes,
}


@pytest.mark.parametrize("variant", VERIFIERS)
def test_an_sdk_and_we_give_the_same_verdicts(variant):
    ours, sdk_takes = provider(variant), VERIFIERS[variant]
    delivery = ours.sign(BODY)
    assert sdk_takes(ours.key, delivery)
    assert refusal(ours.source, delivery) is None

    delivery.body = BODY.replace(b"19.90", b"19.9")
    assert not sdk_takes(ours.key, delivery)
    assert refusal(ours.source, delivery) == (401, "bad_signature")


def test_we_take_what_stripe_signs_among_other_entries():
    from stripe import WebhookSignature

    source = source_with("whsec_new", "stripe")
    new, old = (
        WebhookSignature.generate_signature_header(TEXT, secret, int(time.time()) // 10 * 10)
        for secret in ("whsec_new", "whsec_old")
    )
    rotating = f"{old},v0=00,{new.partition(',')[2]},destination=we_1"
    assert ids(source, posted(BODY, {"Stripe-Signature": rotating})) == ["evt_1"]
    for header in (old, new.replace("v1=", "v0=")):
        assert refusal(source, posted(BODY, {"Stripe-Signature": header})) == (401, "bad_signature")


def standard_headers(now, signature, prefix="webhook"):
    values = {"id": "msg_1", "timestamp": str(int(now.timestamp())), "signature": signature}
    return {f"{prefix}-{name}": value for name, value in values.items()}


@pytest.mark.parametrize("secret", ["whsec_YSBzZWNyZXQgb2YgdGVzdHM=", "YSBzZWNyZXQgb2YgdGVzdHM"])
def test_we_take_what_svix_signs_under_either_set_of_headers(secret):
    from svix.webhooks import Webhook

    now = datetime.now(UTC)
    signature = f"v9,unknown {Webhook(secret).sign('msg_1', now, TEXT)}"
    for name, prefix in (("svix", "svix"), ("svix", "webhook"), ("standard_webhooks", "webhook")):
        delivery = posted(BODY, standard_headers(now, signature, prefix))
        assert ids(source_with(secret, name), delivery) == ["msg_1"]


def test_a_standard_webhooks_challenge_gets_the_answer_that_the_sdk_expects():
    from standardwebhooks.webhooks import Webhook

    ours = provider("standard_webhooks")
    delivery = ours.sample()
    delivery.headers["webhook-challenge"] = "a-challenge"
    expected = Webhook(ours.key).endpoint_verification_response("a-challenge")
    assert ours.receive(delivery).reply_headers == {"webhook-challenge-response": expected}


def test_a_signature_for_one_endpoint_passes_only_there():
    from standardwebhooks.webhooks import WebhookAsymmetric, WebhookAsymmetricSigner

    signer, now = WebhookAsymmetricSigner("whsk_" + base64.b64encode(b"s" * 32).decode()), datetime.now(UTC)
    headers = standard_headers(now, signer.sign("ep_1", "msg_1", now, BODY)) | {"webhook-challenge": "c"}
    here, elsewhere = (
        source_with(signer.public_key(), "standard_webhooks", endpoint_id=name) for name in ("ep_1", "ep_2")
    )
    expected = WebhookAsymmetric("ep_1", [signer.public_key()]).endpoint_verification_response("c")
    verified = here.receive(posted(BODY, headers), time.time())
    assert verified.reply_headers == {"webhook-challenge-response": expected}
    assert refusal(elsewhere, posted(BODY, headers)) == (401, "bad_signature")


def test_we_take_what_slack_signs():
    from slack_sdk.signature import SignatureVerifier

    ours, timestamp = provider("slack"), str(int(time.time()))
    signature = SignatureVerifier(ours.key).generate_signature(timestamp=timestamp, body=BODY)
    headers = {"X-Slack-Request-Timestamp": timestamp, "X-Slack-Signature": signature}
    assert ids(ours.source, posted(BODY, headers)) == ["evt_1"]


@pytest.mark.parametrize("algorithm", ["HMAC_SHA1", "HMAC_SHA256"])
@pytest.mark.parametrize("host", ["hooks.example.com", "hooks.example.com:443"])
@pytest.mark.parametrize("method", ["POST", "GET"])
def test_we_take_what_twilio_signs(algorithm, host, method):
    from twilio.request_validator import RequestValidator

    ours = provider("twilio")
    fields = [("MessageSid", "SM1"), ("MessageStatus", "sent"), ("Body", "ça & +1 ☕"), ("Blank", "")]
    fields += [("Tag", "b"), ("Tag", "a"), ("Tag", "b"), ("aLower", "sorts last")]
    query, form = ("order=a%20b", fields) if method == "POST" else (urlencode(fields), [])
    url = f"https://{host}/webhooks/pay?{query}"
    headers = {
        "Content-Type": FORM,
        "X-Twilio-Signature": RequestValidator(ours.key).compute_signature(url, MultiDict(form), algorithm),
        "X-Twilio-Webhooks-Signature-Settings": f"algorithm={algorithm}",
    }
    assert ids(ours.source, posted(urlencode(form).encode(), headers, query, method)) == ["SM1:sent"]


@pytest.mark.parametrize("more", [{}, {"originalReference": "P0", "merchantReference": "order:7 \\ é"}])
def test_adyen_and_we_make_the_same_signature(more):
    from Adyen.util import generate_notification_sig

    ours = provider("adyen")
    item = {"pspReference": "P1", "merchantAccountCode": "Shop", "eventCode": "CAPTURE", "success": "true"}
    item |= {"amount": {"value": 0, "currency": "EUR"}, **more}
    delivery = ours.sign({"notificationItems": [{"NotificationRequestItem": item}]})
    signed = json.loads(delivery.body)["notificationItems"][0]["NotificationRequestItem"]
    assert signed["additionalData"]["hmacSignature"] == generate_notification_sig(item, ours.key).decode()
    assert ids(ours.source, delivery) == ["P1:CAPTURE:true"]
