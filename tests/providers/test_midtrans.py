"""Midtrans signs neither the status nor the transaction, so both are checked in other ways."""

import json
from itertools import permutations
from types import SimpleNamespace

import pytest
from werkzeug import Request, Response

from tests.providers.rig import FULFIL_HOOKS, deliver, fulfil, provider, refusal, serving
from tests.providers.stories import notice

on_sqlite = pytest.mark.parametrize("backend", ["sqlite"])
MIDTRANS = provider("midtrans")
SETTLED = "t1:settlement:accept"


def relabelled(original, **fields):
    delivery = MIDTRANS.sign(original)
    delivery.body = json.dumps(json.loads(delivery.body) | fields).encode()
    return delivery


def work(site, *deliveries):
    for delivery in deliveries:
        assert deliver(site, delivery).status_code == 202
        site.settle()


def test_a_deny_undoes_only_its_own_attempt_in_every_order(local):
    site = MIDTRANS.site(local, fulfil(), FULFIL_HOOKS)
    steps = [("deny", "202", "a"), ("pending", "201", "b"), ("settlement", "200", "b")]
    for number, order in enumerate(permutations(steps)):
        order_id = f"o{number}"
        for status, code, attempt in order:
            work(site, MIDTRANS.sign(notice(status, code, f"{attempt}{number}", order_id=order_id)))
        shown = site.cli_json("resource", "pay", order_id)
        assert (shown["state"], len(shown["history"])) == ("settlement", 3)
        assert site.cli_json("resource", "pay", f"a{number}")["state"] == "deny"
    assert site.effects() == [(f"o{number}", "fulfil") for number in range(6)]

    work(site, MIDTRANS.sign(notice("deny", "202", "b0", order_id="o0")))
    assert site.cli_json("resource", "pay", "o0")["state"] == "deny"


@on_sqlite
def test_an_order_paid_twice_is_fulfilled_once(local):
    site = MIDTRANS.site(local, fulfil(), FULFIL_HOOKS)
    work(site, *(MIDTRANS.sign(notice("settlement", "200", each)) for each in ("t1", "t2")))
    assert site.effects() == [("r1", "fulfil")]


@pytest.mark.parametrize(
    "original", [notice("pending", "201"), notice("deny", "202"), notice("expire", "407")]
)
@pytest.mark.parametrize(
    "fields",
    [
        {"transaction_status": "settlement"},
        {"transaction_status": "partial_refund"},
        {"transaction_status": "partial_chargeback"},
        {"transaction_status": "SETTLEMENT"},
        {"transaction_status": "Capture"},
        {"transaction_status": "\u017fettlement"},
        {"transaction_status": "settlement:accept", "fraud_status": None},
        {"transaction_id": "t1:settlement", "transaction_status": "accept", "fraud_status": None},
    ],
)
def test_an_unpaid_hash_is_refused_under_a_paid_status(original, fields):
    assert refusal(MIDTRANS.source, relabelled(original, **fields)) == (401, "contradiction")


@on_sqlite
@pytest.mark.parametrize("status", ["capture", "authorize"])
def test_a_pending_hash_relabelled_neither_counts_nor_keeps_the_real_event_out(local, status):
    site = MIDTRANS.site(local, fulfil(states=[status]), FULFIL_HOOKS)
    work(site, relabelled(notice("pending", "201"), transaction_status=status))
    assert (site.state(), site.effects()) == ("challenge", [])
    work(site, MIDTRANS.sign(notice(status, "200")))
    assert (site.state(), site.effects()) == (status, [("r1", "fulfil")])


@pytest.fixture
def api():
    """Stands in for the status API. It gives `record`, under `status`."""
    api = SimpleNamespace(record={}, status=200, asked=[])

    @Request.application
    def answer(request):
        api.asked.append((request.path, request.authorization.username, request.authorization.password))
        return Response(json.dumps(api.record), api.status, {"Location": "/elsewhere"})

    with serving(answer) as api.url:
        yield api


@pytest.fixture
def site(local, api):
    return MIDTRANS.site(local, fulfil(), FULFIL_HOOKS, status_api=api.url)


def test_the_worker_asks_the_status_api_and_the_request_does_not(site, api):
    api.record = notice("settlement", "200", gross_amount="150000")
    assert deliver(site, MIDTRANS.sign(notice("settlement", "200"))).status_code == 202
    assert api.asked == []
    site.settle()
    assert api.asked == [("/v2/t1/status", MIDTRANS.key, "")]
    assert site.effects() == [("r1", "fulfil")]


@on_sqlite
@pytest.mark.parametrize(
    ("status", "record", "verdict"),
    [
        (200, notice("partial_refund", "200"), "processed"),
        (200, notice("cancel", "200"), "quarantined"),
        (200, notice("settlement", "200", gross_amount="1.00"), "quarantined"),
        (200, notice("settlement", "200", order_id="other"), "quarantined"),
        (200, {"status_code": "404"}, "quarantined"),
        (404, {"status_code": "404"}, "quarantined"),
        (200, notice("pending", "201"), "failed"),
        (200, notice("capture", "200"), "failed"),
        (200, notice("settlement", "201", fraud_status="challenge"), "failed"),
        (200, {"status_code": "401"}, "failed"),
        (200, "not an object", "failed"),
        (302, notice("settlement", "200"), "failed"),
        (500, {}, "failed"),
    ],
)
def test_a_settlement_counts_only_if_the_api_bears_it_out(site, api, status, record, verdict):
    api.status, api.record = status, record
    work(site, MIDTRANS.sign(notice("settlement", "200")))
    event = site.event(SETTLED)
    assert (event.status, bool(site.effects()), len(api.asked)) == (verdict, verdict == "processed", 1)
    assert MIDTRANS.key not in (event.last_error or "")


@on_sqlite
def test_a_notification_ahead_of_the_api_is_tried_again(site, api):
    api.record = notice("pending", "201")
    work(site, MIDTRANS.sign(notice("settlement", "200")))
    api.record = notice("settlement", "200")
    site.make_due()
    site.settle()
    assert site.effects() == [("r1", "fulfil")]


@on_sqlite
def test_a_forged_refund_is_held_and_the_real_one_replaces_it(site, api):
    api.record = notice("settlement", "200")
    work(site, relabelled(api.record, transaction_status="refund"))
    assert (site.statuses(), site.state()) == ({"t1:refund:accept": "quarantined"}, None)
    api.record = notice("refund", "200")
    work(site, MIDTRANS.sign(api.record))
    assert (site.statuses(), site.state()) == ({"t1:refund:accept": "processed"}, "refund")


def test_a_forgery_that_awaits_its_verdict_does_not_use_up_the_real_events_id(site, api):
    api.record = notice("settlement", "200")
    forged = relabelled(notice("settlement", "200", "t9", order_id="other"), transaction_id="t1")
    assert deliver(site, forged).status_code == 202
    assert deliver(site, MIDTRANS.sign(api.record)).status_code == 503
    site.settle()
    work(site, MIDTRANS.sign(api.record))
    assert site.effects() == [("r1", "fulfil")]
