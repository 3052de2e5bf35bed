"""Fixed deliveries, signed without our code. Each file says what it was checked with."""

import base64
import json
from pathlib import Path

import pytest

from tests.providers.rig import posted, refusal, source_with

SETTINGS = ("mode", "algorithm", "tag", "endpoint_id", "secret_encoding", "key_id", "verify_token")


def cases_in(folder):
    return [
        pytest.param(file.stem, case, id=f"{file.stem}-{case['name']}")
        for file in sorted(folder.glob("*.json"))
        for case in json.loads(file.read_text())["cases"]
    ]


@pytest.mark.parametrize(("name", "case"), cases_in(Path(__file__).with_name("vectors")))
def test_a_vector_gets_its_verdict_and_events(name, case):
    url, _, query = case["url"].partition("?")
    settings = {key: case[key] for key in SETTINGS if key in case}
    source = source_with(case.get("secret") or case["public_key"], name, public_url=url, **settings)
    delivery = posted(base64.b64decode(case["body_b64"]), case["headers"], query, case["method"])
    if not case["valid"]:
        assert refusal(source, delivery, case["now"])[0] == 401
        return

    verified = source.receive(delivery, case["now"])
    assert bool(verified.handshake) == (case.get("expect") == "handshake")
    if "challenge" in case:
        assert verified.handshake.body == case["challenge"].encode()
    if case.get("expect") != "signature_only":
        fields = ("event_id", "event_type", "resource_id")
        assert [{field: getattr(item, field) for field in fields} for item in verified.items] == case[
            "events"
        ]
