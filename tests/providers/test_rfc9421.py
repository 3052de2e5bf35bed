"""HTTP Message Signatures, where the sender chooses what is covered."""

from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
from http_message_signatures import HTTPMessageSigner, MappingKeyResolver, algorithms

from tests.providers.rig import URL, Provider, posted, refusal, source_with

BODY = b'{"id": "evt_1"}'
SECRET = "a-secret-of-the-tests-that-is-long-enough"


def source(**options):
    return source_with(SECRET, "rfc9421", algorithm="hmac-sha256", public_url=URL, **options)


def signed(*signatures):
    message = SimpleNamespace(method="POST", url=URL, headers={})
    keys = MappingKeyResolver(public_keys={}, private_keys={"1": SECRET.encode(), "other": b"k" * 32})
    signer = HTTPMessageSigner(signature_algorithm=algorithms.HMAC_SHA256, key_resolver=keys)
    for options in signatures:
        signer.sign(message, **{"key_id": "1", "body": BODY} | options, append_if_signature_exists=True)
    return posted(BODY, message.headers)


@pytest.mark.parametrize(
    "algorithm", ["ed25519", "ecdsa-p256-sha256", "ecdsa-p384-sha384", "rsa-pss-sha512", "rsa-v1_5-sha256"]
)
def test_each_algorithm_verifies_with_its_own_key_only(algorithm):
    settings = {"provider": "rfc9421", "algorithm": algorithm, "public_url": URL}
    (public, private), (other, _) = (source_with(None, **settings).scheme.new_key() for _ in "ab")
    ours = Provider(settings, source_with(public, **settings), public, private)
    assert refusal(ours.source, ours.sample()) is None
    assert refusal(source_with(other, **settings), ours.sample()) == (401, "bad_signature")


def test_a_right_digest_that_is_not_signed_is_refused():
    delivery = signed({"body": None})
    delivery.headers["content-digest"] = signed({}).headers["content-digest"]
    assert refusal(source(), delivery) == (401, "bad_signature")


def test_the_key_is_found_by_keyid():
    assert refusal(source(), signed({})) is None
    assert refusal(source(key_id="2"), signed({})) == (401, "bad_signature")


def test_of_several_signatures_the_tag_picks_ours():
    delivery = signed(
        {"key_id": "other", "label": "proxy", "tag": "proxy"}, {"tag": "hooks", "use_existing_digest": True}
    )
    assert refusal(source(tag="hooks"), delivery) is None
    assert refusal(source(tag="proxy"), delivery) == (401, "bad_signature")


@pytest.mark.parametrize(
    ("parameter", "seconds", "reason"),
    [("created", -600, "too_old"), ("created", 600, "from_the_future"), ("expires", -10, "too_old")],
)
def test_its_times_are_checked(parameter, seconds, reason):
    now = datetime.now(UTC)
    times = {"created": now - timedelta(seconds=60), parameter: now + timedelta(seconds=seconds)}
    assert refusal(source(), signed(times)) == (401, reason)


def test_sources_that_share_a_key_need_the_route_signed():
    shared, routeless = source(), {"covered_component_ids": ["@method"]}
    assert refusal(shared, signed(routeless)) is None
    shared.scheme.share_key()
    assert refusal(shared, signed(routeless)) == (401, "malformed_signature")
    assert refusal(shared, signed({})) is None
