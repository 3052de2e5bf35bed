from contextlib import contextmanager

import pytest

from tests.renames.deploying import each, first, forget_record, play, refusal, replay, source, start
from tests.support.sender import sign
from tests.support.site import PAY
from tests.worker.scripted import hooks, ran
from webhook_inbox.renames import sources

OLD = PAY + first() + each()


def shop(renamed_from="pay"):
    return source("shop", renamed_from) + first(source="shop") + each(source="shop")


@pytest.fixture(params=["recorded", "from the first release"])
def site(local, request, monkeypatch):
    monkeypatch.setattr(sources, "_BATCH_ROWS", 2)
    site = local(config=OLD, hooks=hooks())
    play(site, "paid", "paid")
    if request.param != "recorded":
        forget_record(site)
    return site


@contextmanager
def through(client, site):
    """Deliveries go to a web process from before a restart."""
    newer, site.client = site.client, client
    yield
    site.client = newer


def test_a_renamed_source_keeps_its_events_states_and_pause(site):
    assert site.send("waiting", "payment.paid", "r2") == 202
    site.cli("pause", "pay")
    start(site, shop())
    assert site.send("paid", at=1, source="shop") == site.send("waiting", source="shop") == 200
    site.settle()
    assert site.event("waiting").status == "received"
    site.cli("resume", "shop")
    play(site, "late", "pending", source="shop")
    play(site, "settled", "settled", source="shop")
    replay(site, "paid")
    assert site.event("late").outcome == "stale"
    assert ran(site, "fulfil") == ["paid", "waiting"]
    assert ran(site, "book") == ["late", "paid", "settled", "waiting"]
    assert site.sql("SELECT DISTINCT source FROM webhook_inbox") == [("shop",)]
    start(site, shop(None))
    assert "'shop' is gone" in refusal(site, OLD)
    start(site, source("pay", "shop") + first() + each())
    assert site.send("settled") == 200


def test_deliveries_that_came_before_renamed_from_are_merged(site):
    assert "sources.shop: the source 'shop' is new and 'pay' is gone" in refusal(site, shop(None))
    assert site.send("paid", source="shop") == site.send("settled", "payment.settled", source="shop") == 202
    refusal(site, shop(None))
    start(site, shop())
    site.settle()
    assert site.effects() == [("paid", "book"), ("paid", "fulfil"), ("settled", "book")]
    assert site.sql("SELECT count(*) FROM webhook_events") == [(2,)]


def test_a_source_may_really_be_new(site):
    start(site, shop([]))
    play(site, "paid", "paid", source="shop")
    assert ran(site, "fulfil") == ["paid", "paid"]


def test_renamed_from_may_come_late(site):
    start(site, source("shop"))
    play(site, "paid", "paid", source="shop")
    play(site, "late", "pending", source="shop")
    site.sql("UPDATE webhook_resources SET state = 'pending' WHERE source = 'shop'")
    start(site, shop())
    assert site.sql("SELECT source, state FROM webhook_resources") == [("shop", "paid")]
    play(site, "settled", "settled", source="shop")
    assert ran(site, "fulfil") == ["paid"]


def test_a_source_and_its_handler_are_renamed_together(site):
    assert "'credit' is gone" in refusal(site, source("shop", "pay") + first("grant", source="shop"))
    start(site, source("shop", "pay") + first("grant", "credit", source="shop"))
    play(site, "settled", "settled", source="shop")
    assert ran(site, "fulfil") == ["paid"]


def test_what_an_old_web_process_stores_afterwards_is_moved_too(site):
    old = site.client
    start(site, shop())
    with through(old, site):
        assert site.send("paid") == site.send("settled", "payment.settled") == site.send("both", "x.y") == 202
    assert site.send("both", "x.y", source="shop") == 202
    site.settle()
    assert (ran(site, "fulfil"), ran(site, "book")) == (["paid"], ["both", "paid", "settled"])
    assert site.sql("SELECT source, count(*) FROM webhook_events GROUP BY source") == [("shop", 3)]


def test_signed_content_under_another_id_is_a_twin_at_either_url(local):
    provider = """
        [providers.own.signature]
        header = "X-Webhook-Signature"
        prefix = "sha256="
        signed = "{timestamp}.{body}"
        timestamp_header = "X-Webhook-Timestamp"
        [providers.own.fields]
        event_id = "header:X-Webhook-Id"
    """
    site = local(config=provider + PAY.replace("generic", "own") + each(), hooks=hooks())
    signed, old = sign(b"{}", "real"), site.client

    def post(event_id, name):
        signed.headers["X-Webhook-Id"] = event_id
        site.post(signed, name)
        site.settle()

    post("real", "pay")
    start(site, provider + source("shop", "pay").replace("generic", "own") + each(source="shop"))
    post("at-new", "shop")
    with through(old, site):
        post("at-old", "pay")
    assert site.statuses() == {"real": "processed", "at-new": "quarantined", "at-old": "quarantined"}


def test_a_rename_that_was_cut_short_is_finished_by_the_next_worker(site, monkeypatch):
    def die(*_):
        raise SystemExit

    with monkeypatch.context() as patched, pytest.raises(SystemExit):
        patched.setattr(sources, "move", die)
        start(site, shop())
    assert "a rename is unfinished (the source pay is renamed to shop)" in refusal(site, OLD)
    site.restart(shop())
    play(site, "settled", "settled", source="shop")
    assert (ran(site, "fulfil"), site.state()) == (["paid"], "settled")
