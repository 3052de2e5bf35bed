"""Bulk replay, discard, pause and resume."""

import pytest

from tests.support.sender import envelope, sign
from tests.support.site import PAY
from tests.worker.scripted import acting, calls, ran, release, send_each
from webhook_inbox.operations import selection
from webhook_inbox.storage import outbox

OTHER = PAY.replace("pay", "other").replace("PAY", "OTHER")
GIVES_UP = "(HERE / 'fixed').exists() or event.give_up()"


@pytest.fixture
def site(local):
    site = local(**acting(GIVES_UP, more=OTHER), env={"OTHER_SECRET": "another-secret"})
    site.send("odd1", "payment.paid", "r1")
    site.send("odd2", "invoice.paid", "r2")
    site.send("fine", "invoice.created", "r2")
    site.send("held", spec_version="1999-01-01")
    send_to_other(site, "elsewhere")
    site.settle()
    site.sql("UPDATE webhook_events SET received_at = '2020-01-01 00:00:00.000000' WHERE event_id = 'odd1'")
    return site


def send_to_other(site, event_id):
    assert site.post(sign(envelope(event_id), secret="another-secret"), "other").status == 202


def having(site, wanted):
    return sorted(event_id for event_id, status in site.statuses().items() if status == wanted)


def test_bulk_replay_takes_what_the_filters_match(site):
    for filters, chosen in {
        "--source other": ["elsewhere"],
        "--status dead": ["odd1", "odd2"],
        "--type invoice.*": ["fine", "odd2"],
        "--resource r2 --status processed": ["fine"],
        "--until 2021-01-01T00:00:00Z": ["odd1"],
        "--since 1h --status dead": ["odd2"],
        "--status failed": [],
    }.items():
        site.cli("replay", *filters.split(), "--yes")
        assert having(site, "received") == chosen, filters
        site.settle()
    assert ran(site) == ["fine"]


def test_nothing_is_replayed_on_a_dry_run_or_without_a_yes(site):
    assert "Would replay 2 events" in site.cli("replay", "--status", "dead", "--dry-run").stdout
    assert "Would replay 1 event" in site.cli("replay", "odd1", "--dry-run").stdout
    for answer in ("n\n", ""):
        assert site.cli("replay", "--status", "dead", input=answer, check=False).returncode == 1
    assert having(site, "received") == []
    assert "Replayed 2 events" in site.cli("replay", "--status", "dead", input="y\n").stdout


def test_bulk_replay_goes_through_every_page(site, monkeypatch):
    monkeypatch.setattr(selection, "_PAGE", 2)
    release(site, "fixed")
    assert "Replayed 4 events" in site.cli("replay", "--source", "pay", "--yes").stdout
    site.settle()
    assert ran(site) == ["fine", "odd1", "odd2"]


def test_only_dead_and_quarantined_events_are_discarded(site):
    refused = site.cli("discard", "fine", check=False)
    assert refused.returncode == 1
    assert "this one is processed" in refused.stderr
    site.cli("discard", "odd1")
    site.cli("discard", "odd1")
    assert [each["action"] for each in site.cli_json("show", "odd1")["actions"]] == ["discard"]
    assert "Discarded 2 events" in site.cli("discard", "--source", "pay", "--yes").stdout
    assert having(site, "discarded") == ["held", "odd1", "odd2"]


def test_a_discarded_event_is_still_a_duplicate_and_can_be_replayed(site):
    site.cli("discard", "odd1")
    assert site.send("odd1") == 200
    release(site, "fixed")
    site.cli("replay", "odd1")
    site.settle()
    assert (site.event("odd1").status, site.state()) == ("processed", "paid")


def test_a_paused_source_is_acknowledged_and_waits_alone(site):
    site.cli("pause", "pay")
    site.cli("pause", "pay")
    send_each(site, "later")
    send_to_other(site, "meanwhile")
    site.settle()
    assert having(site, "received") == ["later"]
    site.cli("resume", "pay")
    site.cli("resume", "pay")
    site.settle()
    assert ran(site) == ["fine", "later"]


def test_a_pause_holds_what_is_in_the_broker_already(local):
    site = local(**acting())
    site.send("a")
    with site.inbox.database.write() as connection:
        [leased] = outbox.lease(connection, "batch", ["pay"], 1)
    site.cli("pause", "pay")
    site.worker.process([leased.event])
    assert calls(site) == []
    site.cli("resume", "pay")
    site.make_due()
    site.settle()
    assert ran(site) == ["a"]


@pytest.mark.parametrize("command", ["pause", "resume"])
def test_a_misspelt_source_is_refused(local, command):
    refused = local().cli(command, "pya", check=False)
    assert refused.returncode == 1
    assert "pay" in refused.stderr


def test_real_workers_serve_a_second_source_during_a_bulk_replay(deploy):
    """Each replayed event is slow until the other source's has been processed."""
    slow = f"{GIVES_UP}; (HERE / 'hurry').exists() or time.sleep(0.5)"
    site = deploy(**acting(before=slow, more=OTHER), env={"OTHER_SECRET": "another-secret"}).up()
    names = sorted(f"odd{number}" for number in range(300))
    send_each(site, *names)
    site.settle()
    site.cli("discard", "odd0")
    release(site, "fixed")
    assert "Replayed 299 events" in site.cli("replay", "--status", "dead", "--yes").stdout
    site.wait_until(lambda: ran(site))
    send_to_other(site, "meanwhile")
    site.wait_for("meanwhile")
    assert len(having(site, "received")) > 100
    release(site, "hurry")
    site.settle(120)
    assert (ran(site), having(site, "discarded")) == (names[1:], ["odd0"])
