"""Credentials inside payloads and headers are kept from whoever reads the inbox."""

import json
from urllib.parse import urlencode

import pytest

from tests.providers.rig import VARIANTS, deliver, provider
from tests.providers.stories import adyen, notice, stripe
from tests.support.site import ADMIN_TOKEN
from webhook_inbox.providers.redaction import REDACTED, Redactor

SECRET = "pi_1_secret_0123456789abcdef"
REDIRECT = {"redirect_to_url": {"url": f"https://example.com/3ds?payment_intent_client_secret={SECRET}&a=b"}}


@pytest.mark.parametrize("backend", ["sqlite"])
@pytest.mark.parametrize(
    ("variant", "body", "key"),
    [
        ("stripe", stripe("payment_intent.created", 0, client_secret=SECRET, next_action=REDIRECT)[0], None),
        ("midtrans", notice("settlement", "200"), "signature_key"),
        ("adyen", adyen("AUTHORISATION", 0)[0], "hmacSignature"),
        ("slack", urlencode({"command": "/a", "token": SECRET, "response_url": SECRET}).encode(), None),
        ("discord/interactions", {"id": "1", "type": 2, "token": SECRET}, None),
        ("twilio", urlencode({"CallSid": "CA1", "CallToken": SECRET}).encode(), None),
    ],
)
def test_a_payloads_credentials_are_hidden_unless_asked_for(local, variant, body, key):
    ours = provider(variant)
    site, delivery = ours.site(local), ours.sign(body)
    secret = delivery.body.decode().partition(f'"{key}":"')[2].partition('"')[0] if key else SECRET
    deliver(site, delivery)
    site.settle()
    [event_id] = site.statuses()
    token = {"Authorization": f"Bearer {ADMIN_TOKEN}"}
    for shown in (
        site.cli("show", event_id, "--json").stdout,
        site.cli("export").stdout,
        site.client.get(f"/api/events/pay/{event_id}", headers=token).text,
    ):
        assert REDACTED in shown
        assert secret not in shown
    assert secret in site.cli("show", event_id, "--json", "--reveal").stdout


@pytest.mark.parametrize("variant", VARIANTS)
def test_no_signature_or_token_is_among_the_stored_headers(variant):
    ours = provider(variant)
    delivery = ours.sample()
    delivery.headers |= {"authorization": "Basic " + "x" * 40, "cookie": "y" * 40, "user-agent": "sender"}
    kept = ours.receive(delivery).headers
    assert kept["user-agent"] == "sender"
    assert {name for name, value in kept.items() if len(value) > 35} <= {"content-digest"}


def test_a_path_hides_its_key_only_under_its_parent():
    payload = {"number": 1, "cards": [{"number": 2}, {"number": None}], "a": {"cards": {"number": {"b": 3}}}}
    before = json.dumps(payload)
    assert Redactor(["cards[].number"])(payload) == {
        "number": 1,
        "cards": [{"number": REDACTED}, {"number": None}],
        "a": {"cards": {"number": REDACTED}},
    }
    assert json.dumps(payload) == before
