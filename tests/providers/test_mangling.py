"""Whatever comes, a source accepts it or refuses it, and it accepts no change to what was signed."""

import json
import random
from urllib.parse import parse_qsl

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.providers.rig import VARIANTS, deliver, provider, refusal
from webhook_inbox.providers.delivery import Delivery
from webhook_inbox.text.documents import parse_json

each_provider = pytest.mark.parametrize("variant", VARIANTS)

# Where nothing is signed, or only some fields are.
TOKENS = ("gitlab", "xendit")
SIGNED_FIELDS = {
    "adyen": ("pspReference", "merchantAccountCode", "merchantReference", "amount", "eventCode", "success"),
    "midtrans": ("order_id", "status_code", "gross_amount"),
}
SCRAPS = [
    *("", " ", ",", ";", "=", "t=", "v1=", "v1,", "sha256=", "%", "%ff", "&", "\xff", "\x00", '"', ":", "()"),
    *(
        "-1",
        "1e9",
        "9" * 30,
        "9" * 5000,
        "\xb2",
        "gzip",
        "\x1f\x8b",
        "[" * 2000,
        "{}",
        "[]",
        "null",
        "\\ud800",
    ),
    *("application/x-www-form-urlencoded", "bodySHA256=", "hub.verify_token=", ";created=1.5", ";expires=?1"),
]
ODD_VALUES = [
    None,
    True,
    0,
    -1,
    1.5,
    10**30,
    "",
    "x" * 300,
    "\0",
    "\ud800",
    "0001-01-01T00:00+23:59",
    [],
    [1],
    {},
]

scraps = st.sampled_from(SCRAPS) | st.binary(max_size=8).map(lambda data: data.decode("latin-1"))
edits = st.tuples(st.integers(0, 99), st.integers(0, 400), st.integers(0, 400) | st.just(0), scraps)


def edited(delivery, changes):
    """Each change replaces a stretch of the body, the query or a header."""
    parts = {"query": delivery.query, "body": delivery.body.decode("latin-1")}
    parts |= {"content-encoding": "", "webhook-challenge": ""} | delivery.headers
    for choice, start, length, scrap in changes:
        name = sorted(parts)[choice % len(parts)]
        start %= len(parts[name]) + 1
        parts[name] = parts[name][:start] + scrap + parts[name][start + length :]
    return Delivery("POST", parts.pop("query"), body=parts.pop("body").encode("latin-1"), headers=parts)


@each_provider
@settings(max_examples=40)
@given(changes=st.lists(edits, min_size=1, max_size=3), method=st.sampled_from(["POST", "POST", "GET"]))
def test_a_mangled_request_raises_nothing_but_a_refusal(variant, changes, method):
    ours = provider(variant)
    delivery = edited(ours.sample(), changes)
    delivery.method = method
    refused = refusal(ours.source, delivery)
    assert refused is None or refused[0] in (400, 401, 405)


@each_provider
def test_no_scrap_in_place_of_a_header_or_the_body_raises_anything_else(variant):
    ours = provider(variant)
    delivery = ours.sample()
    for choice in range(len(delivery.headers) + 4):
        for scrap in SCRAPS:
            refused = refusal(ours.source, edited(delivery, [(choice, 0, 10_000, scrap)]))
            assert refused is None or refused[0] in (400, 401)


def signed_part(variant, body):
    if variant == "twilio":
        return "".join(name + value for name, value in sorted(parse_qsl(body.decode(), True)))
    if variant not in SIGNED_FIELDS:
        return body
    document = parse_json(body)
    item = document["notificationItems"][0]["NotificationRequestItem"] if variant == "adyen" else document
    return [item[name] for name in SIGNED_FIELDS[variant]]


@pytest.mark.parametrize("variant", [name for name in VARIANTS if name not in TOKENS])
def test_no_change_to_a_signed_byte_is_accepted(variant):
    ours, chance = provider(variant), random.Random(variant)
    delivery = ours.sample()
    body = delivery.body
    assert refusal(ours.source, delivery) is None
    for index, byte in enumerate(body):
        for new in (bytes([byte ^ 1 << chance.randrange(8)]), b"", bytes([byte, byte])):
            delivery.body = body[:index] + new + body[index + 1 :]
            if refused := refusal(ours.source, delivery):
                assert refused[0] == 401
            else:
                assert signed_part(variant, delivery.body) == signed_part(variant, body)


@pytest.mark.parametrize("variant", [name for name in VARIANTS if name not in SIGNED_FIELDS])
def test_no_change_to_a_signature_or_a_signed_header_is_accepted(variant):
    ours = provider(variant)
    delivery, form = ours.sample(), ours.source.profile.signature
    signed = [*form.header, *form.timestamp_header, *form.id_header, *form.key_id_header] if form else None
    names = [name for name in delivery.headers if (name in signed if signed else name != "content-type")]
    if variant == "generic-hex":
        names.remove("x-webhook-id")
    assert names
    for name in names:
        value = delivery.headers[name]
        # The last base64 digit has bits to spare.
        for index in range(len(value.rstrip("=:")) - value.rstrip(":").endswith("=")):
            other = "1" if value[index] == "0" else "0"
            delivery.headers[name] = value[:index] + other + value[index + 1 :]
            assert refusal(ours.source, delivery)[0] == 401, (name, index)
        delivery.headers[name] = value


def spoiled(document):
    """The document with each of its values, in turn, replaced by each odd one."""
    yield from ODD_VALUES
    if isinstance(document, dict):
        for key, child in document.items():
            yield from (document | {key: each} for each in spoiled(child))
    elif isinstance(document, list):
        yield from ([each] for each in spoiled(document[0]))


def authentic_oddities(variant, count=None):
    ours = provider(variant)
    body = ours.sample().body
    document = dict(parse_qsl(body.decode())) if variant == "twilio" else json.loads(body)
    documents = list(spoiled(document))
    for number, each in enumerate(random.Random(variant).sample(documents, count or len(documents))):
        try:
            # New IDs, so that none is taken for a duplicate and left unread.
            text = json.dumps(each).replace("evt_1", f"evt_{number}").replace("res_1", f"res_{number}")
            delivery = ours.sign(text.encode(), f"evt_{number}")
        except ValueError:
            assert variant in SIGNED_FIELDS
        else:
            yield delivery


@pytest.mark.parametrize("variant", [name for name in VARIANTS if not name.startswith("generic")])
def test_an_authentic_delivery_is_kept_whatever_its_fields_hold(variant):
    ours = provider(variant)
    for delivery in authentic_oddities(variant):
        refused = refusal(ours.source, delivery)
        # Midtrans's unsigned fields are checked against its signed ones.
        assert refused is None or (variant == "midtrans" and refused[0] == 401), delivery.body


NAMES = [name for name in VARIANTS if "/" not in name]


@pytest.fixture
def site(local):
    return local(
        config="".join(provider(name).table(name) for name in NAMES),
        env={variable: key for name in NAMES for variable, key in provider(name).env.items()},
    )


def test_no_mangled_request_gets_a_server_error(site):
    chance = random.Random(1)
    for name in NAMES:
        for number in range(15):
            change = chance.randrange(99), chance.randrange(400), chance.randrange(9), chance.choice(SCRAPS)
            delivery = edited(provider(name).sample(number), [change])
            assert deliver(site, delivery, name).status_code < 500, (name, change)


def test_authentic_oddities_are_stored_and_worked_without_a_failure(site):
    for name in NAMES:
        for delivery in authentic_oddities(name, 10):
            assert deliver(site, delivery, name).status_code < 500, delivery.body
    site.settle()
    assert set(site.statuses().values()) == {"processed", "ignored", "quarantined"}
