"""Providers defined in inbox.toml, and the mistakes in a source that stop start-up."""

import base64
import hmac
import json
import time

import pytest

from tests.providers.rig import Provider, deliver, new_provider, posted, provider, refusal
from webhook_inbox.config.errors import ConfigError

SECRET = "YSBzZWNyZXQgb2YgdGVzdHM="
ENV = {"KEY": SECRET}
PARCELS = """
[providers.parcels]
batch = "updates"
reply = { status = 200, body = "OK", content_type = "text/plain" }
credentials = ["pin"]

[providers.parcels.signature]
header = "Parcel-Proof"
separator = "|"
prefix = "mac:"
timestamp_prefix = "ms:"
timestamp_format = "milliseconds"
signed = "{method} {path} {timestamp} {body}"
algorithm = "hmac-sha512"
encoding = "base64"

[providers.parcels.fields]
event_id = ["parcel", "step"]
event_type = "step"
resource_id = "parcel"

[providers.parcels.lifecycles.parcel]
events = ["*"]
ranks = ["packed", "shipped", "delivered"]
"""


def source(name, key="KEY", called="pay", more=""):
    return f'[sources.{called}]\nprovider = "{name}"\nkeys = [{{ id = "1", env = "{key}" }}]\n{more}\n'


def parcel_delivery(steps, age=0):
    body = json.dumps({"updates": [{"parcel": "p1", "step": step, "pin": "1234"} for step in steps]})
    at = int((time.time() - age) * 1000)
    mac = hmac.digest(SECRET.encode(), f"POST /webhooks/pay {at} {body}".encode(), "sha512")
    return posted(body.encode(), {"Parcel-Proof": f"ms:{at}|mac:{base64.b64encode(mac).decode()}"})


def test_a_provider_of_ones_own_verifies_splits_ranks_and_replies(local):
    site = local(config=PARCELS + source("parcels") + source("parcels", called="other"), env=ENV)
    assert deliver(site, parcel_delivery(["packed"], age=600)).status_code == 401
    assert deliver(site, parcel_delivery(["packed"]), "other").status_code == 401
    response = deliver(site, parcel_delivery(["delivered", "shipped"]))
    assert (response.status_code, response.data) == (200, b"OK")
    site.settle()
    assert site.statuses() == {"p1:delivered": "processed", "p1:shipped": "processed"}
    assert site.state("p1") == "delivered"
    assert site.cli_json("show", "p1:shipped")["payload"]["pin"] == "[redacted]"


def extending(load, lines):
    text = f'[providers.mine]\nextends = "standard_webhooks"\n{lines}\n{source("mine")}'
    return Provider({}, load(text, ENV).sources["pay"], SECRET, None)


@pytest.mark.parametrize("batch", ["", 'batch = "events"'])
def test_a_body_may_name_its_events_otherwise_than_the_header_names_the_delivery(load, batch):
    ours = extending(load, f'{batch}\nfields.event_id = "id"')
    assert [item.event_id for item in ours.items({"id": "e1", "events": [{"id": "e1"}]}, "msg_1")] == ["e1"]


def test_an_id_from_another_header_than_the_signed_one_is_watched_for_twins(load):
    assert extending(load, "").items({})[0].fingerprint is None
    assert extending(load, 'fields.event_id = "header:X-Other"').items({})[0].fingerprint


def test_a_key_may_be_in_a_file_and_an_expired_one_may_be_gone(load, tmp_path):
    ours = provider("sendgrid")
    (tmp_path / "key.pem").write_text(f"{ours.key}\n")
    keys = '[{ id = "old", env = "GONE", expires = 2020-01-01 }, { id = "new", file = "key.pem" }]'
    configured = load(f'[sources.pay]\nprovider = "sendgrid"\nkeys = {keys}', {}).sources["pay"]
    assert configured.receive(ours.sample(), time.time()).key_id == "new"
    assert refusal(configured, new_provider("sendgrid").sample()) == (401, "bad_signature")


def mine(signature, more=""):
    return f"[providers.mine]\nsignature = {{ header = 'X-Sig', {signature} }}\n{more}\n{source('mine')}"


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (source("strype"), "sources.pay.provider: .* Did you mean 'stripe'"),
        (source("stripe", key="NOT_SET"), r"keys\[0\].env: the variable NOT_SET is not set"),
        (source("gitlab", more="mode = 'signing'"), "sources.pay.mode: .* Did you mean 'signing_token'"),
        (source("stripe", more="tag = 'a'"), "tag means nothing to the provider stripe"),
        (source("twilio"), "signs the URL .* public_url"),
        (source("rfc9421", more="public_url = 'https://example.com'"), "algorithm must name"),
        (source("adyen"), "the key '1' can't be used: it is not hex"),
        (source("sendgrid"), "not a public key for ecdsa-sha256"),
        (source("github") + source("shopify", called="other"), "the source 'pay' has the same secret"),
        (mine("signed = '{timestamp}'"), "must hold {body}"),
        (mine("signed = '{time}{body}'"), "unknown placeholder {time}. Did you mean 'timestamp'"),
        (mine("timestamp_header = 'X-Time'"), "need each other"),
        (mine("signed = '{id}{body}'"), "needs id_header"),
        (mine("prefix = ''", "batch = '@'\nfields.event_id = 'header:X-Id'"), "can't share a header"),
        (mine("prefix = ''", "fields.event_id = 'a..b'"), "not a JMESPath expression"),
    ],
)
def test_a_mistake_is_named_and_the_secret_is_not(load, text, complaint):
    with pytest.raises(ConfigError, match=complaint) as raised:
        load(text, ENV)
    assert SECRET not in str(raised.value)


@pytest.mark.parametrize(
    ("variant", "setting"),
    [("twilio", "public_url"), ("square", "public_url"), ("standard_webhooks/v2a", "endpoint_id")],
)
def test_sources_may_share_a_key_only_if_they_sign_different_addresses(load, variant, setting):
    ours = provider(variant)
    assert len(load(ours.table() + ours.table("other", **{setting: "https://other"}), ours.env).sources) == 2
    with pytest.raises(ConfigError, match=f"other.{setting}: the source 'pay' has the same key and"):
        load(ours.table() + ours.table("other"), ours.env)
