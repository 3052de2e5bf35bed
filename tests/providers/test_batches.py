"""A delivery with several items is several events and one stored body."""

import json

import pytest

from tests.providers.rig import deliver, provider, refusal
from webhook_inbox.providers.source import MAX_BATCH_ITEMS

NOTE = """
[handlers.note]
source = "pay"
on = "event"
call = "hooks:note"
"""
HOOKS = """
from pathlib import Path
from sqlalchemy import text

def note(event, session):
    values = {"id": event.id, "note": event.payload.get("email")}
    session.execute(text("INSERT INTO effects VALUES (:id, 'note', :note)"), values)
    if event.id == "B" and not Path("mended").exists():
        raise ValueError("not yet")
"""


def mails(names):
    return [{"sg_event_id": name, "event": "open", "email": f"{name}@example.com"} for name in names]


def adyen_item(reference):
    item = {"pspReference": reference, "eventCode": "AUTHORISATION", "success": "true"}
    return {"NotificationRequestItem": item | {"amount": {"value": 100, "currency": "EUR"}}}


def test_items_fail_alone_and_overlapping_batches_run_each_once(local):
    ours = provider("sendgrid")
    site = ours.site(local, NOTE, HOOKS)
    for names in ("ABC", "BCD"):
        assert deliver(site, ours.sign(mails(names))).status_code == 202
        assert set(names) <= set(site.statuses())
        site.settle()
    assert deliver(site, ours.sign(mails("DA"))).status_code == 200
    assert site.statuses() == {"A": "processed", "B": "failed", "C": "processed", "D": "processed"}
    assert [name for name, _ in site.effects()] == ["A", "C", "D"]

    (site.folder / "mended").touch()
    site.make_due()
    site.settle()
    assert sorted(site.sql("SELECT note FROM effects")) == [(f"{name}@example.com",) for name in "ABCD"]
    assert site.sql("SELECT count(*) FROM webhook_deliveries") == [(2,)]


def test_items_without_an_id_are_known_by_their_content(local):
    ours = provider("sendgrid")
    site = ours.site(local, NOTE, HOOKS)
    one, other = {"event": "open", "email": "one"}, {"event": "open", "email": "other"}
    for batch in ([one, other, one], [other], [other, one]):
        deliver(site, ours.sign(batch))
    site.settle()
    assert sorted(site.sql("SELECT note FROM effects")) == [("one",), ("other",)]


def test_a_large_batch_is_stored_once(local):
    ours = provider("sendgrid")
    site, delivery = ours.site(local), ours.sign(mails(f"e{number}" for number in range(1000)))
    assert deliver(site, delivery).status_code == 202
    site.settle()
    assert site.sql("SELECT status, count(*) FROM webhook_inbox GROUP BY status") == [("ignored", 1000)]
    assert site.sql("SELECT length(body) FROM webhook_deliveries") == [(len(delivery.body),)]
    assert site.cli_json("show", "e999")["payload"]["email"] == "e999@example.com"


def test_a_batch_has_a_limit():
    ours = provider("sendgrid")
    assert refusal(ours.source, ours.sign([0] * (MAX_BATCH_ITEMS + 1))) == (413, "too_large")


def test_metas_messages_statuses_and_other_changes_are_each_an_event():
    value = {
        "metadata": {"phone_number_id": "n1"},
        "messages": [{"id": "m1"}, {"id": "m2"}],
        "statuses": [{"id": "m0", "status": "read"}],
    }
    changes = [{"field": "messages", "value": value}, {"field": "account_update", "value": {}}]
    ours = provider("meta")
    delivery = ours.sign({"entry": [{"id": "a1", "changes": changes}, {"id": "a2", "messaging": []}]})
    items, payloads = ours.receive(delivery).items, ours.source.payloads(delivery.body, delivery.headers)
    assert [item.event_type for item in items] == ["message", "message", "read", "account_update", "entry"]
    assert [item.event_id for item in items[:3]] == ["m1", "m2", "m0:read"]
    assert [payload["metadata"] for payload in payloads[:3]] == [{"phone_number_id": "n1"}] * 3
    assert [payload["entry"] for payload in payloads[3:]] == [{"id": "a1"}, {"id": "a2"}]


@pytest.mark.parametrize("smuggled", [adyen_item("P2"), {}, None, {"NotificationRequestItem": []}])
def test_every_item_of_an_adyen_batch_must_be_signed(smuggled):
    ours = provider("adyen")
    delivery = ours.sign({"notificationItems": [adyen_item("P1")]})
    [signed] = json.loads(delivery.body)["notificationItems"]
    for items in ([signed, smuggled], [smuggled, signed], []):
        delivery.body = json.dumps({"notificationItems": items}).encode()
        assert refusal(ours.source, delivery)[0] == 401


def test_a_colon_cannot_move_an_adyen_signature_to_other_values():
    ours, item = provider("adyen"), adyen_item("P1")
    item["NotificationRequestItem"] |= {"merchantAccountCode": "Shop", "merchantReference": "mine:yours"}
    delivery = ours.sign({"notificationItems": [item]})
    delivery.body = delivery.body.replace(b'"Shop"', b'"Shop:mine"').replace(b"mine:yours", b"yours")
    assert refusal(ours.source, delivery)[0] == 401
