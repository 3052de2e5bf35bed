"""Twins and late deliveries are held for review, and never keep the real event out."""

import time

import pytest

from tests.support.sender import Signed, envelope, sign
from tests.support.site import PAY

HEX = PAY.replace("generic", "generic-hex")
REVIEW = 'late = "review"'


def payment(event_id, resource_id="r1", **options):
    body = f'{{"event": "payment.success", "resource_id": "{resource_id}"}}'.encode()
    return sign(body, event_id, scheme="generic-hex", **options)


def under(event_id, signed):
    return Signed(signed.body, signed.headers | {"X-Webhook-Id": event_id})


def test_a_captured_delivery_under_a_new_id_is_a_twin(local):
    site = local(config=HEX)
    first = payment("first")
    assert [site.post(each).status for each in (first, under("copy", first), under("copy", first))] == [
        202,
        202,
        200,
    ]
    site.settle()
    assert site.statuses() == {"first": "processed", "copy": "quarantined"}
    assert "event first" in site.event("copy").last_error


def test_a_captured_retry_is_a_twin_too(local):
    site = local(config=HEX)
    first, retry = payment("first", age=60), payment("first")
    assert [site.post(each).status for each in (first, retry, under("copy", retry))] == [202, 200, 202]
    assert site.statuses() == {"first": "received", "copy": "quarantined"}


def test_a_retry_whose_body_differs_has_twins_too(local):
    site = local(config=HEX)
    first, retry = payment("first"), payment("first", "r2")
    assert [site.post(each).status for each in (first, retry, under("copy", retry))] == [202, 200, 202]
    assert site.statuses() == {"first": "received", "copy": "quarantined"}


def test_the_same_body_signed_at_another_time_is_no_twin(local):
    site = local(config=HEX)
    for number in (0, 1):
        assert site.post(payment(f"e{number}", timestamp=int(time.time()) - 60 * number)).status == 202
    assert set(site.statuses().values()) == {"received"}


def test_the_real_event_replaces_a_twin_under_its_id(local):
    site = local(config=HEX)
    first, real = payment("first"), payment("second", "r2")
    deliveries = (first, under("second", first), real, real, under("second", first))
    assert [site.post(each).status for each in deliveries] == [202, 202, 202, 200, 200]
    site.settle()
    second = site.event("second")
    assert (second.status, second.last_error, bytes(second.raw_payload)) == ("processed", None, real.body)
    assert site.state("r2") == "paid"


def test_a_real_twin_runs_when_it_is_replayed(local):
    site = local(config=HEX)
    first = payment("first")
    site.post(first)
    site.post(under("twin", first))
    site.cli("replay", "twin")
    site.settle()
    assert site.statuses() == {"first": "processed", "twin": "processed"}


def test_review_holds_what_is_authentic_and_late_and_nothing_else(local):
    site = local(config=PAY + REVIEW)
    late = sign(envelope("late"), age=600)
    assert [site.post(late).status, site.post(late).status] == [202, 200]
    assert site.post(sign(envelope("forged"), age=600, secret="wrong")).status == 401
    assert site.post(sign(envelope("early"), age=-600)).status == 401
    site.settle()
    assert (site.statuses(), site.event("late").freshness) == ({"late": "quarantined"}, "late")
    assert site.state() is None


@pytest.mark.parametrize("discarded", [False, True])
def test_a_fresh_delivery_replaces_a_late_one(local, discarded):
    site = local(config=PAY + REVIEW)
    site.post(sign(envelope("e1"), age=600))
    if discarded:
        site.cli("discard", "e1")
    assert [site.send("e1"), site.send("e1")] == [202, 200]
    site.settle()
    assert (site.statuses(), site.event("e1").freshness) == ({"e1": "processed"}, "fresh")
    assert site.post(sign(envelope("e1"), age=600)).status == 200


def test_a_replayed_late_event_owns_its_id(local):
    site = local(config=PAY + REVIEW)
    site.post(sign(envelope("e1"), age=600))
    site.cli("replay", "e1")
    assert site.send("e1") == 200
    site.settle()
    assert site.send("e1") == 200
    assert site.statuses() == {"e1": "processed"}
