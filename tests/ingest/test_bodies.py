"""Bodies as senders really write them."""

import gzip
import itertools
import json

import pytest

from tests.support.sender import Signed, envelope, sign
from tests.support.site import ADMIN_TOKEN, PAY

NOTE = """
[handlers.note]
source = "pay"
on = "event"
call = "hooks:note"
"""
HOOKS = """
import json
from sqlalchemy import text

def note(event, session):
    if complaint := event.payload.get("complaint"):
        raise ValueError(complaint)
    values = {"id": event.id, "note": json.dumps(event.payload)}
    session.execute(text("INSERT INTO effects VALUES (:id, 'note', :note)"), values)
"""


def seen_by_handler(site):
    return {name: json.loads(note) for name, note in site.sql("SELECT event_id, note FROM effects")}


def gzipped(signed, body):
    return Signed(body, signed.headers | {"Content-Encoding": "gzip"})


def test_the_stored_bytes_are_those_sent(local):
    site = local()
    bodies = {
        "emoji": envelope("emoji", data={"text": "X"}).replace(b"X", "🙂".encode()),
        "escape": envelope("escape", data={"text": "\u2028"}),
        "spacing": b" \t" + envelope("spacing").replace(b": ", b"  :\t"),
        "bom": b"\xef\xbb\xbf" + envelope("bom"),
        "crlf": envelope("crlf").replace(b", ", b",\r\n"),
        "newline": envelope("newline") + b"\n",
        "utf-16": envelope("utf-16").decode().encode("utf-16"),
    }
    assert [site.post(sign(body, name)).status for name, body in bodies.items()] == [202] * len(bodies)
    site.settle()
    assert {name: bytes(site.event(name).raw_payload) for name in bodies} == bodies
    assert set(site.statuses().values()) == {"processed"}


def test_unstorable_characters_pass_in_values_and_errors(local):
    site = local(config=PAY + NOTE, hooks=HOOKS)
    assert site.send("value", data={"text": "a\0b\ud800"}) == 202
    assert site.send("error", resource_id="r2", complaint="a\0b\ud800") == 202
    site.settle()
    assert site.statuses() == {"value": "processed", "error": "failed"}
    assert seen_by_handler(site)["value"]["data"] == {"text": "a\0b\ud800"}
    assert r"a\x00b\ud800" in site.event("error").last_error


def test_unstorable_ids_get_a_clear_400(local):
    site = local()
    for name, cause in {"a\0b": "NUL", "a\ud800": "surrogate", "x" * 5000: "255 characters"}.items():
        for field in ("event_id", "event_type", "resource_id", "spec_version"):
            body = json.dumps(json.loads(envelope("e1")) | {field: name}).encode()
            answer = site.post(sign(body, "e1"))
            assert (answer.status, field in answer.data.decode(), cause in answer.data.decode()) == (
                400,
                True,
                True,
            )
    assert site.statuses() == {}


def test_an_unstorable_state_is_quarantined(local):
    site = local()
    assert site.send("e1", data={"status": "paid\0\ud800"}) == 202
    site.settle()
    assert site.statuses() == {"e1": "quarantined"}


@pytest.mark.parametrize(
    ("sent", "stored"),
    [
        ("2026-01-01T07:00:00.123456789+07:00", "2026-01-01T00:00:00.123456Z"),
        ("2026-01-01t00:00:00z", "2026-01-01T00:00:00Z"),
        ("2016-12-31T23:59:60Z", "2016-12-31T23:59:59.999999Z"),
        ("0001-01-01T00:00:00Z", "0001-01-02T00:00:00Z"),
        ("9999-12-31T23:59:59Z", "9999-12-30T00:00:00Z"),
        (1767225600000, "2026-01-01T00:00:00Z"),
    ],
)
def test_times_are_stored_in_utc(local, monkeypatch, sent, stored):
    # The ends of the calendar fall off it in other time zones.
    monkeypatch.setenv("PGTZ", "America/Los_Angeles" if str(sent) < "5" else "Asia/Tokyo")
    site = local()
    assert site.send("e1", occurred_at=sent) == 202
    site.settle()
    shown = site.cli_json("show", "e1")
    assert (shown["status"], shown["occurred_at"]) == ("processed", stored)


def test_gzip_is_verified_on_the_bytes_that_the_source_names(local):
    site = local()
    wire = gzip.compress(envelope("wire"))
    assert site.post(gzipped(sign(envelope("wire")), wire)).status == 401
    assert site.post(gzipped(sign(wire, "wire"), wire)).status == 202

    site.restart(PAY + 'gzip_signed = "inflated"')
    inflated = gzip.compress(envelope("inflated"))
    assert site.post(gzipped(sign(inflated, "inflated"), inflated)).status == 401
    assert site.post(gzipped(sign(envelope("inflated")), inflated)).status == 202
    site.settle()
    assert site.statuses() == {"wire": "processed", "inflated": "processed"}
    assert bytes(site.event("inflated").raw_payload) == inflated


@pytest.mark.parametrize("backend", ["sqlite"])
@pytest.mark.parametrize(("signed", "when_cut"), [("wire", 400), ("inflated", 401)])
def test_gzip_that_inflates_past_the_limit_or_is_cut_is_refused(local, signed, when_cut):
    site = local(config=PAY + f'gzip_signed = "{signed}"')
    for plain, cut, status in (
        (envelope("e1").ljust(5 * 2**20 + 1), None, 413),
        (envelope("e1"), -4, when_cut),
    ):
        wire = gzip.compress(plain)[:cut]
        assert site.post(gzipped(sign(wire if signed == "wire" else plain, "e1"), wire)).status == status
    assert site.statuses() == {}


def test_a_form_is_verified_raw_and_read_whole(local):
    site = local(config=PAY.replace("generic", "generic-hex") + NOTE, hooks=HOOKS)
    signed = sign(b"payload=%7B%22id%22%3A%22e24%22%7D&tag=a&tag=b", "e24", scheme="generic-hex")
    signed.headers["Content-Type"] = "application/x-www-form-urlencoded"
    assert site.post(Signed(signed.body.replace(b"%7B", b"%7b"), signed.headers)).status == 401
    assert site.post(signed).status == 202
    site.settle()
    assert seen_by_handler(site) == {"e24": {"id": "e24", "tag": ["a", "b"]}}


def test_large_numeric_ids_stay_apart(local):
    site = local()
    states = {9007199254740992: "pending", 9007199254740993: "paid"}
    for number, state in states.items():
        assert site.send(state, f"order.{state}", number) == 202
    site.settle()
    for number, state in states.items():
        assert site.state(str(number)) == state
        assert site.cli_json("resource", "pay", str(number))["state"] == state
        assert site.cli_json("show", state)["resource_id"] == str(number)
    page = site.client.get("/inbox/events", headers={"Authorization": f"Bearer {ADMIN_TOKEN}"})
    assert [str(number) in page.text for number in states] == [True, True]


def test_any_value_in_any_field_is_refused_clearly_or_stored_and_finished(local):
    site = local()
    values = (
        r'true [] {} 0 -0.0 1e400 1e-400 -1e18 1e99999999999999999999 NaN -Infinity 18446744073709551616 "." '
        r'"\u2028" "\udfff" "\uffff" "%s:a\\" "\u0661" "1.2.3" "2026-02-30" '
        '"2026-01-01T24:00:00+99:00" -62135596800'
    )
    fields = ("event_type", "resource_id", "occurred_at", "spec_version", "data", "status")
    accepted = set()
    for number, (field, value) in enumerate(itertools.product(fields, values.split())):
        marked = {"data": {"status": "?"}} if field == "status" else {field: "?"}
        body = envelope(f"e{number}", **marked).replace(b'"?"', value.encode())
        answer = site.post(sign(body, f"e{number}"))
        assert answer.status in (202, 400), (field, value)
        accepted |= {f"e{number}"} if answer.status == 202 else set()
    site.settle()
    assert set(site.statuses()) == accepted
    assert set(site.statuses().values()) == {"processed", "ignored", "quarantined"}
