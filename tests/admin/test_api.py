"""The API, checked against its own description."""

import re
from urllib.parse import quote

import pytest
from openapi_spec_validator import validate

from tests.admin.shop import BEARER, check_answer, mend
from tests.support.sender import envelope, sign
from webhook_inbox.admin import admin_limits
from webhook_inbox.operations import queue

AWKWARD_IDS = ["a/b", "/a//b/", "a/replay", "replay", "a b?c#d%2F", "é\n😀", "<b>x</b>"]


def ids(page):
    return [event["event_id"] for event in page["events"]]


def test_the_description_is_valid_and_every_answer_fits_it(site, operator):
    description = operator.get("/api/openapi.json").json
    validate(description)
    site.send("e0", "payment.created")
    site.post(sign(envelope("forged"), secret="another"))
    checked = 0
    for path, methods in description["paths"].items():
        for method, operation in methods.items():
            # test_forwards.py checks these.
            if path.startswith(("/api/forwards", "/api/destinations")):
                continue
            checked += 1
            site.send(f"e{checked}", data={"raise": "KeyError"})
            site.settle()
            url = path.format(source="pay", event_id=f"e{checked}", resource_id="r1")
            body = {"status": "dead"} if re.fullmatch(r"/api/events/\w+", path) else {}
            answer = operator.get(url).json if method == "get" else operator.act(url, **body)
            check_answer(description, operation, answer)
            site.cli("resume", "pay")
    assert checked >= 12


def test_a_cursor_gives_each_event_once_while_more_arrive(site, operator):
    for number in range(6):
        site.send(f"e{number}")
    first = operator.read("/api/events", limit=3)
    site.send("later")
    second = operator.read("/api/events", limit=3, cursor=first["next_cursor"])
    assert (ids(first), ids(second)) == (["e5", "e4", "e3"], ["e2", "e1", "e0"])
    assert second["next_cursor"] is None


def test_filters(site, operator):
    site.send("e1", "order.paid", "r1")
    site.send("e2", "invoice.paid", "r2", data={"raise": "KeyError", "note": "héllo/wörld"})
    site.settle()
    for query, found in [
        ({"status": "dead"}, ["e2"]),
        ({"type": "order.*"}, ["e1"]),
        ({"source": "other"}, []),
        ({"q": "e1"}, ["e1"]),
        ({"q": "r2"}, ["e2"]),
        ({"cause": "KeyError"}, ["e2"]),
        ({"since": "1h"}, ["e2", "e1"]),
        ({"until": "1h"}, []),
        ({"since": "0001-01-01T00:00:00Z", "until": "9999-12-31T23:59:59Z"}, ["e2", "e1"]),
        ({"text": "héllo/wörld"}, ["e2"]),
        ({"text": "ö"}, ["e2"]),
        ({"q": "\0"}, []),
        ({"text": "\0"}, []),
    ]:
        assert ids(operator.read("/api/events", **query)) == found, query


def test_ids_may_hold_any_character(site, operator):
    for name in AWKWARD_IDS:
        site.post(sign(envelope("plain", resource_id=name)))
        site.sql("UPDATE webhook_events SET event_id = :name WHERE event_id = 'plain'", name=name)
        site.settle()
        path = quote(name, safe="")
        assert operator.read(f"/api/events/pay/{path}")["event_id"] == name
        assert operator.read(f"/api/resources/pay/{path}")["resource_id"] == name
        assert operator.act(f"/api/events/pay/{path}/replay") == {"queued": True}


@pytest.mark.parametrize("padding", [0, admin_limits.LARGEST_BODY])
def test_payloads_are_exact_and_redacted_at_any_size(site, operator, padding):
    body = envelope("e1", data={"card": "4242secret", "n": 2**70 + 1, "amount": "?", "pad": "x" * padding})
    site.post(sign(body.replace(b'"?"', b"0.10000000000000000001")))
    page = operator.event_page("e1")
    for url in ("/api/events/pay/e1", f"{page}?payload=1", f"{page}/payload.json")[: 2 if padding else 3]:
        text = operator.get(url).text
        assert "4242secret" not in text
        assert str(2**70 + 1) in text
        assert "0.10000000000000000001" in text
    found = operator.read("/api/events", text="amount")
    assert (ids(found), found["unsearched"]) == (([], 1) if padding else (["e1"], 0))


def test_a_search_tells_nothing_of_redacted_values(site, operator):
    site.send("e1", data={"card": "4242secret"})
    assert operator.read("/api/events", text="4242s") == operator.read("/api/events", text="4242x")
    assert ids(operator.read("/api/events", text="card")) == ["e1"]


def test_one_event_is_discarded_and_replayed(site, operator):
    site.send("e1", data={"raise": "KeyError"})
    site.settle()
    operator.act("/api/events/pay/e1/discard")
    assert site.statuses() == {"e1": "discarded"}
    mend(site)
    operator.act("/api/events/pay/e1/replay")
    site.settle()
    event = operator.read("/api/events/pay/e1")
    assert [attempt["result"] for attempt in event["attempts"]] == ["dead", "processed"]
    assert [action["operator"] for action in event["actions"]] == ["api:127.0.0.1"] * 2
    assert "only dead and quarantined" in operator.act("/api/events/pay/e1/discard", 409)["error"]


def test_a_cause_is_replayed_in_parts_and_only_as_previewed(site, operator, monkeypatch):
    monkeypatch.setattr(queue, "PATIENCE", 0)
    monkeypatch.setattr(queue, "_STEP", 2)
    for number, error in enumerate(["KeyError"] * 5 + ["OSError"]):
        site.send(f"e{number}", resource_id=f"r{number}", data={"raise": error})
    site.send("odd", spec_version="1999")
    site.settle()
    causes = [(each["cause"], each["count"]) for each in operator.read("/api/queue")["events"]]
    assert causes == [("KeyError", 5), ("OSError", 1), ("unknown_version", 1)]

    answer = operator.act("/api/events/replay", cause="KeyError", dry_run=True)
    assert answer["count"] == 5
    site.send("later", data={"raise": "KeyError"})
    site.settle()
    counts = []
    while answer["next_cursor"]:
        answer = operator.act("/api/events/replay", cause="KeyError", cursor=answer["next_cursor"])
        counts.append(answer["count"])
    assert counts == [2, 2, 1]
    assert operator.read("/api/stats")["events"] == {"received": 5, "dead": 2, "quarantined": 1}


def test_bad_input_gets_a_4xx_that_names_it(site, operator):
    for name, value in [
        ("limit", "0"),
        ("limit", "many"),
        ("cursor", "9" * 30),
        ("status", "gone"),
        ("since", "yesterday"),
        ("until", "1e999"),
        ("staus", "dead"),
        ("text", "x" * 2000),
    ]:
        assert name in operator.read("/api/events", 400, **{name: value})["error"]
        assert name in operator.text("/inbox/events", 400, **{name: value}).lower()
    for path in ("/api/events/pay/none", "/api/events/%00/%00", "/api/resources/pay/none", "/api/none"):
        assert operator.read(path, 404)["error"]
    for body in (
        b"",
        b"[]",
        b"{",
        b"\xff",
        b'{"status": "dead", "cursor": "x"}',
        b'{"since": []}',
        b"[" * 9999,
    ):
        assert site.client.post("/api/events/replay", data=body, headers=BEARER).status_code == 400, body
    assert site.client.post("/api/events/replay", data=b" " * 10**5, headers=BEARER).status_code == 413
    assert "pay" in operator.act("/api/sources/pai/pause", 404)["error"]
    operator.get("/api/sources/pay/pause", 405)


def test_a_failing_database_gets_a_503(site, operator):
    site.sql("ALTER TABLE webhook_events RENAME TO elsewhere")
    assert "database" in operator.read("/api/events", 503)["error"]
    assert "database" in operator.text("/inbox/events", 503)
