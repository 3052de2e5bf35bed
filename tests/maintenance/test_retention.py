import json
import time

import pytest

from tests.maintenance.ageing import let_pass, prune, with_bodies
from tests.providers.rig import deliver, provider
from tests.support.sender import envelope, sign
from tests.support.site import PAY
from webhook_inbox.config.errors import ConfigError
from webhook_inbox.maintenance import expiry, sweep

HANDLERS = """
[handlers.ledger]
source = "pay"
on = "event"
events = ["payment.*"]
call = "hooks:ledger"

[handlers.fulfil]
source = "pay"
on = "first"
states = ["paid"]
call = "hooks:fulfil"
"""
HOOKS = """
from sqlalchemy import text
from webhook_inbox.worker.event import GiveUp, RetryLater

def ledger(event, session):
    if event.id.startswith("dead"):
        raise GiveUp("no")
    if event.id == "failed":
        raise RetryLater(after=3600)

def fulfil(event, session):
    session.execute(text("INSERT INTO effects VALUES (:id, 'fulfil', '')"), {"id": event.id})
"""
BATCHES = """
[providers.batches]
extends = "generic"
batch = "items"
""" + PAY.replace("generic", "batches")


def count(site, table):
    return site.sql(f"SELECT count(*) FROM webhook_{table}")[0][0]


def send_batch(site, *ids):
    body = json.dumps({"items": [json.loads(envelope(each, resource_id=each)) for each in ids]}).encode()
    assert site.post(sign(body, "batch")).status == 202


@pytest.fixture
def site(local):
    return local(config=PAY + HANDLERS, hooks=HOOKS)


def test_a_body_goes_after_90_days_and_its_receipt_after_400(site):
    site.send("e1")
    site.settle()
    let_pass(site, 89)
    assert prune(site) == {}

    let_pass(site, 2)
    assert prune(site) == {"bodies": 1, "attempts": 1}
    assert site.send("e1") == 200
    assert site.cli_json("show", "e1")["pruned"]
    refusal = site.cli("replay", "e1", check=False)
    assert refusal.returncode == 1 and "pruned" in refusal.stderr
    assert site.statuses() == {"e1": "processed"}

    let_pass(site, 308)
    assert prune(site) == {}
    let_pass(site, 2)
    assert prune(site) == {"receipts": 1}
    assert site.statuses() == {}


def test_a_forgotten_event_neither_moves_its_resource_nor_fulfils_again(site):
    site.send("created", "payment.created")
    site.send("paid", at=1)
    site.settle()
    let_pass(site, 401)
    assert prune(site) == {"bodies": 2, "attempts": 2, "receipts": 2}

    assert (site.send("created", "payment.created"), site.send("paid-again", at=2)) == (202, 202)
    site.settle()
    assert (site.state(), site.event("created").outcome) == ("paid", "stale")
    assert site.effects() == [("paid", "fulfil")]


def test_only_finished_events_expire(site):
    for name in ("processed", "failed", "dead", "dead-discarded"):
        site.send(name, resource_id=name)
    site.send("ignored", "customer.created")
    site.send("quarantined", spec_version="0")
    site.settle()
    site.cli("discard", "dead-discarded")
    site.send("received")
    let_pass(site, 1000)

    prune(site)
    assert site.statuses() == {name: name for name in ("received", "failed", "dead", "quarantined")}
    assert with_bodies(site) == set(site.statuses())
    assert (count(site, "attempts"), count(site, "actions")) == (2, 0)


def test_a_kept_event_expires_a_whole_horizon_after_it_finishes(site):
    site.send("dead")
    site.settle()
    let_pass(site, 100)
    assert prune(site) == {}
    let_pass(site, 10)
    site.cli("discard", "dead")

    let_pass(site, 89)
    assert prune(site) == {}
    let_pass(site, 2)
    assert prune(site) == {"bodies": 1, "attempts": 1}
    assert count(site, "holdovers") == 0


def test_a_pass_does_not_look_again_at_what_it_has_pruned_or_kept(site, monkeypatch):
    site.send("dead")
    site.send("e1")
    site.settle()
    let_pass(site, 500)
    assert prune(site)["receipts"] == 1

    examined = []
    monkeypatch.setattr(expiry, "last_needed", lambda _, ids: examined.extend(ids) or {})
    let_pass(site, 1)
    assert prune(site) == {}
    assert examined == []


def test_a_dry_run_counts_what_the_real_one_removes(site, monkeypatch):
    monkeypatch.setattr(sweep, "BATCH_ROWS", 2)
    for days, names in ((100, ["dead1", "dead2", "dead3"]), (300, "abcde"), (100, "fgh")):
        for name in names:
            site.send(name)
        site.settle()
        if names == "abcde":
            prune(site)
            site.cli("discard", "--status", "dead", "--yes")
        let_pass(site, days + 1)

    expected = {"bodies": 11, "attempts": 11, "receipts": 8, "history": 3}
    assert prune(site, "--dry-run") == expected
    assert len(with_bodies(site)) == 11
    assert prune(site) == expected
    assert set(site.statuses()) == set("fgh")


def test_a_batch_keeps_its_body_for_its_last_unfinished_event(local, monkeypatch):
    monkeypatch.setattr(sweep, "BATCH_ROWS", 2)
    site = local(config=BATCHES + HANDLERS, hooks=HOOKS)
    send_batch(site, "a", "b", "dead")
    send_batch(site, "b", "c", "d", "e")
    site.settle()
    let_pass(site, 401)

    assert prune(site) == {"bodies": 1, "attempts": 3, "receipts": 3}
    assert with_bodies(site) == {"a", "b", "dead"}
    site.restart(BATCHES)
    site.cli("replay", "dead")
    site.settle()
    assert site.event("dead").status == "processed"


def test_without_a_signed_time_receipts_and_twins_are_kept_for_good(local):
    github = provider("github")
    site = github.site(local)
    captured = github.sample()
    deliver(site, captured)
    site.settle()
    let_pass(site, 5000)

    assert prune(site) == {"bodies": 1, "attempts": 1}
    assert deliver(site, captured).status_code == 200
    captured.headers["x-github-delivery"] = "swapped"
    deliver(site, captured)
    assert site.event("swapped").reason == "twin"


def test_the_body_of_a_replaced_row_and_signed_fingerprints_expire_too(local):
    site = local(config=PAY.replace("generic", "generic-hex") + 'late = "review"')
    for age in (1000, 0):
        site.post(sign(b'{"event":"payment.success"}', "e1", scheme="generic-hex", age=age))
    site.settle()
    let_pass(site, 401)
    assert prune(site) == {"bodies": 2, "attempts": 1, "receipts": 1, "fingerprints": 2}


def test_old_counts_and_heartbeats_go_but_totals_stay(site, monkeypatch):
    monkeypatch.setattr(sweep, "BATCH_ROWS", 2)
    now = int(time.time() // 60)
    for minute in (0, 1, 2, now - 8 * 1440, now - 1440):
        site.sql("INSERT INTO webhook_counters VALUES (:minute, 'deliveries', '', '', 1)", minute=minute)
    for process, seen_at in (("killed", "2020-01-01 00:00:00"), ("alive", "2999-01-01 00:00:00")):
        site.sql(
            "INSERT INTO webhook_heartbeats VALUES ('web', :process, :at, true)", process=process, at=seen_at
        )

    assert prune(site, "--dry-run") == prune(site) == {"counters": 3, "heartbeats": 1}
    assert sorted(site.sql("SELECT minute FROM webhook_counters")) == [(0,), (now - 1440,)]
    assert site.sql("SELECT process FROM webhook_heartbeats") == [("alive",)]


def test_horizons_can_be_nothing_or_for_ever_and_be_changed(site):
    site.send("e1")
    site.settle()
    let_pass(site, 1000)
    site.restart(PAY + '[retention]\nbody_days = "forever"\nreceipt_days = "forever"')
    assert prune(site) == {}

    site.restart(PAY + '[retention]\nbody_days = 0\nreceipt_days = "forever"')
    site.send("e2")
    assert prune(site) == {"bodies": 1, "attempts": 1}
    site.settle()
    assert prune(site, "--dry-run") == prune(site) == {"bodies": 1, "attempts": 1}
    assert set(site.statuses()) == {"e1", "e2"}


@pytest.mark.parametrize("backend", ["sqlite"])
@pytest.mark.parametrize(
    ("source", "retention", "complaint"),
    [
        (PAY.replace("generic", "stripe"), "body_days = 1\nreceipt_days = 29", "Set it to 30 or more"),
        (PAY + "tolerance = 432000", "body_days = 1\nreceipt_days = 9", "Set it to 10 or more"),
        (PAY, "receipt_days = 60", "can't outlive its receipt"),
        (PAY, 'body_days = "never"', 'a number of days, or "forever"'),
        (PAY, "body_days = -1", "retention.body_days"),
        (PAY, "body_days = true", "must be a number"),
    ],
)
def test_an_unsafe_horizon_is_refused(local, source, retention, complaint):
    site = local(config=f"{source}\n[retention]\n{retention}")
    with pytest.raises(ConfigError, match=complaint):
        _ = site.inbox.config
