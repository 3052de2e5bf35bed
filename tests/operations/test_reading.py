"""Reading many events at a bounded cost, and the commands that stream them."""

import json
import signal
from datetime import UTC, datetime, timedelta

import pytest
from sqlalchemy import insert, update

from tests.admin.shop import CONFIG, HOOKS
from tests.support.processes import Process
from tests.support.sender import envelope, sign
from tests.support.site import PAY
from webhook_inbox.operations import estimates, listing, scan, stats
from webhook_inbox.operations.selection import Selection
from webhook_inbox.storage.tables import Status, events

START = datetime(2026, 1, 1, tzinfo=UTC)


def row(number, **fields):
    return {
        "source": "rare" if number % 700 == 0 else "pay",
        "event_id": str(number),
        "event_type": "order.paid",
        # A second apart, and a few seconds out of order.
        "received_at": START + timedelta(seconds=number + number % 7),
        "delivery_id": 0,
        "body_sha256": "",
        "key_id": "1",
        "freshness": "fresh",
        "status": "dead" if number % 3 == 0 else "processed",
    } | fields


@pytest.fixture
def inbox(local):
    inbox = local().inbox
    with inbox.database.write() as connection:
        connection.execute(insert(events), [row(number) for number in range(3000)])
    return inbox


def numbers(pages):
    return [int(event["event_id"]) for page in pages for event in page]


def test_small_windows_find_what_one_query_would(inbox, monkeypatch):
    monkeypatch.setattr(scan, "WINDOW", 300)
    monkeypatch.setattr(listing, "PATIENCE", 0)
    since, until = START + timedelta(seconds=1000), START + timedelta(seconds=1503)
    for selection, is_wanted in [
        (Selection("rare"), lambda each: each["source"] == "rare"),
        (Selection("rare", "dead"), lambda each: (each["source"], each["status"]) == ("rare", "dead")),
        (Selection(since=since, until=until), lambda each: since <= each["received_at"] < until),
    ]:
        wanted = [number for number in range(3000) if is_wanted(row(number))]
        pages = [listing.page(inbox, selection, 100)]
        while pages[-1].next_cursor is not None:
            pages.append(listing.page(inbox, selection, 100, pages[-1].next_cursor))
        assert len(pages) > 2
        assert numbers(page.records for page in pages) == wanted[::-1]
        assert numbers(listing.every(inbox, selection, oldest_first=True)) == wanted
        assert numbers(listing.every(inbox, selection, limit=2)) == wanted[::-1][:2]
    assert listing.page(inbox, Selection("none"), 100).searched_to > START + timedelta(seconds=2600)


def test_a_text_search_that_stops_anywhere_misses_nothing(local, monkeypatch):
    site = local()
    for number in range(12):
        site.send(
            str(number), data={"note": "a needle" if number % 3 else "needle", "pad": "x" * 3000 * number}
        )
    wanted = [number for number in range(12) if number % 3]
    assert numbers(listing.every(site.inbox, Selection(), "a needle", oldest_first=True)) == wanted
    assert numbers(listing.every(site.inbox, Selection(), "a needle", 3)) == [11, 10, 8]
    for patience in (0, 60):
        monkeypatch.setattr(listing, "PATIENCE", patience)
        pages = [listing.page(site.inbox, Selection(), 3, None, "a needle")]
        while pages[-1].next_cursor is not None:
            pages.append(listing.page(site.inbox, Selection(), 3, pages[-1].next_cursor, "a needle"))
        assert numbers(page.records for page in pages) == wanted[::-1]


def test_a_time_range_becomes_a_short_span_even_past_a_replaced_twin(inbox):
    with inbox.database.write() as connection:
        connection.execute(update(events).where(events.c.id == 1500).values(received_at=datetime.now(UTC)))
    selection = Selection(since=START + timedelta(seconds=2000), until=START + timedelta(seconds=2010))
    span = scan.span_of(inbox.database, selection)
    assert 1700 < span.first < 1994 < 2011 < span.last < 2300


def test_a_count_is_exact_while_it_can_be_and_then_close(inbox, monkeypatch):
    with inbox.database.connect() as connection:
        exact = stats.unfinished(connection, Status.DEAD)
        monkeypatch.setattr(estimates, "EXACT_UP_TO", 300)
        sampled = stats.unfinished(connection, Status.DEAD)
    assert {name: (each.count, each.is_estimate) for name, each in exact.items()} == {
        "pay": (998, False),
        "rare": (2, False),
    }
    assert sampled["pay"].is_estimate
    assert sum(each.count for each in sampled.values()) == pytest.approx(1000, rel=0.05)
    assert min(each.earliest for each in sampled.values()) == START


def test_following_misses_no_event_that_commits_late(local):
    inbox = local().inbox
    pages = listing.follow(inbox, Selection(), 10)
    assert next(pages) == []
    for number in (5, 3, 4):
        with inbox.database.write() as connection:
            connection.execute(insert(events), row(number, id=number))
        assert numbers([next(pages)]) == [number]


def test_export_writes_redacted_lines_oldest_first(local):
    site = local(config=CONFIG, hooks=HOOKS)
    site.send("e1", data={"card": "4242secret", "n": 2**70 + 1})
    site.send("e2", data={"note": "\x1b[2J\x9b"})
    site.settle()
    exported = site.cli("export").stdout
    first, second = map(json.loads, exported.splitlines())
    assert (first["payload"]["data"]["n"], second["attempts"][0]["result"]) == (2**70 + 1, "processed")
    assert "4242secret" not in exported
    assert exported.replace("\n", "").isprintable()
    assert "4242secret" in site.cli("export", "--reveal").stdout
    assert site.cli("export", "--text", "4242secret").stdout == ""
    assert [event["event_id"] for event in site.cli_json("list", "--text", "note")] == ["e2"]


@pytest.mark.parametrize("backend", ["sqlite"])
def test_tail_prints_each_event_once_and_harmlessly(deploy):
    site = deploy().up()
    site.send("before")
    site.wait_for("before")
    tail = Process([site.bin / "flask", "inbox", "tail"], site.folder / "tail.log", **site.process_options)
    site.processes["tail"] = tail
    site.wait_until(lambda: "before" in tail.output)
    site.send("after", resource_id="r\x1b[2J")
    site.wait_until(lambda: "after" in tail.output)
    assert tail.stop(signal.SIGINT) == 0
    _, before, after = tail.output.splitlines()
    assert "applied" in before
    assert r"r\x1b[2J" in after


def test_a_type_has_one_wildcard_and_its_letter_case_matters(local):
    site = local()
    for number, event_type in enumerate(["a_[?]%\\.x", "A_[?]%\\.x", "ab[?]%\\.x", "a_?%\\.x"]):
        site.send(f"e{number}", event_type)
    assert [each["event_id"] for each in site.cli_json("list", "--type", "a_[?]%\\.*")] == ["e0"]


def test_an_event_that_replaces_a_late_one_is_listed_as_the_newest_and_keeps_its_history(local):
    site = local(config=PAY + 'late = "review"')
    site.post(sign(envelope("e1"), age=1000))
    site.cli("discard", "e1")
    site.send("e2")
    assert site.send("e1") == 202
    assert [each["event_id"] for each in site.cli_json("list")] == ["e1", "e2"]
    assert [each["action"] for each in site.cli_json("show", "e1")["actions"]] == ["discard"]
