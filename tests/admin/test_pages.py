"""What the dashboard's pages say."""

import re
import time

import pytest

from tests.support.sender import envelope, sign
from webhook_inbox.admin.dashboard.highlight import MOST_CHARACTERS, highlighted
from webhook_inbox.text.documents import parse_json

MARKUP = '<script>alert("x")</script>\u202e'


def stages(operator):
    return {stage["stage"]: stage for stage in operator.read("/api/overview")["stages"]}


def test_empty_pages_say_what_to_do(operator):
    assert "webhook-inbox send pay" in operator.text("/inbox/events")
    assert "Nothing needs you" in operator.text("/inbox/queue")
    for period in ("1h", "6h", "24h"):
        assert f"None in the last {period}" in operator.text("/inbox", period=period)
    for path in ("/inbox/events/1", f"/inbox/events/{10**30}", "/inbox/resources/pay", "/inbox/static/none"):
        operator.get(path, 404)


def test_the_overview_says_where_the_fault_is(site, operator):
    assert stages(operator)["queue"]["findings"] == ["No relay and no worker is running."]
    site.send("e1")
    site.settle()
    assert [stages(operator)[name]["level"] for name in ("providers", "signatures", "handlers")] == ["ok"] * 3

    for _ in range(3):
        site.post(sign(envelope("e2"), secret="last year's"))
    site.post(sign(envelope("e2"), age=900))
    site.send("e3", source="stranger")
    site.send("e4", data={"raise": "KeyError"})
    site.settle()
    assert [stages(operator)[name]["level"] for name in ("signatures", "handlers")] == ["fault"] * 2
    text = operator.text("/inbox")
    assert all(
        words in text for words in ("4 of 6 failed", "secret", "clock", "names no source", "1 event dead")
    )
    assert "stranger" not in text


def test_a_busy_source_that_goes_silent_is_noticed(site, operator):
    for ago in range(20, 58):
        minute = int(time.time() // 60) - ago
        site.sql("INSERT INTO webhook_counters VALUES (:at, 'deliveries', 'pay', 'accepted', 9)", at=minute)
    assert stages(operator)["providers"]["findings"][0].startswith("pay has sent nothing since")
    site.send("e1")
    assert stages(operator)["providers"]["level"] == "ok"


def test_an_old_backlog_is_a_fault_unless_its_source_is_paused(site, operator):
    site.send("e1")
    site.sql("UPDATE webhook_outbox SET queued_at = '2020-01-01 00:00:00.000000'")
    assert re.match(r"pay: 1 event waiting, the oldest for \d+ d", stages(operator)["queue"]["findings"][1])
    site.cli("pause", "pay")
    assert stages(operator)["queue"]["findings"][1] == "pay is paused, with 1 event waiting."


def test_a_senders_text_stays_text_and_nothing_is_inline(site, operator):
    site.send("e1", MARKUP, MARKUP, data={"raise": "KeyError", MARKUP: MARKUP})
    site.send("e2", "order.paid", MARKUP)
    site.settle()
    for path, query in [
        ("/inbox/events", {"q": MARKUP, "source": MARKUP}),
        ("/inbox/events", {}),
        (operator.event_page("e1"), {}),
        ("/inbox/resources/pay", {"id": MARKUP}),
        ("/inbox/queue", {}),
        ("/inbox/events/replay", {"type": MARKUP}),
    ]:
        page = operator.get(path, **query)
        assert "&lt;script&gt;" in page.text
        assert not re.search(r"<script>|<style| style=| on\w+=|https?://", page.text)
        assert "\u202e" not in re.sub('value="[^"]*"', "", page.text)
        assert "default-src 'none'" in page.headers["Content-Security-Policy"]
        assert "unsafe" not in page.headers["Content-Security-Policy"]
        assert page.headers["Cache-Control"] == "no-store"


def test_an_events_page_has_its_traceback_and_no_credentials(site, operator):
    signed = sign(envelope("e1", data={"raise": "KeyError", "card": "4242secret"}))
    site.post(signed)
    site.settle()
    text = operator.text(operator.event_page("e1"))
    assert all(words in text for words in ("Traceback", "hooks.py", "valid, with key 1", "content-type"))
    assert "4242secret" not in text
    assert signed.headers["X-Webhook-Signature"][7:] not in text
    site.sql("DELETE FROM webhook_deliveries")
    assert "has been pruned" in operator.text(operator.event_page("e1"))


def test_a_resources_page_explains_each_outcome(site, operator):
    for name, state, at in [
        ("a", "pending", 1),
        ("b", "paid", 5),
        ("c", "created", 0),
        ("d", "paid", 3),
        ("e", "paid", 9),
    ]:
        site.send(name, f"order.{state}", at=at)
        site.settle()
    site.send("f", "order.settled")
    text = operator.text("/inbox/resources/pay", id="r1")
    for reason in (
        "The first event sets the state.",
        "paid ranks above pending.",
        "created ranks below paid, which was here first.",
        "Same tier as paid, but it happened earlier.",
        "The newest so far, but already paid.",
    ):
        assert reason in text
    assert "order.settled" in text.partition("Not ranked")[2]


@pytest.mark.parametrize(
    "text", ['{"a":":","\\":":[1.10,{},[],null],"":"\\u00e9\\\\"}', '"\\":"', "[[[]]]", "1"]
)
def test_highlighting_changes_no_value(text):
    markup, is_cut = highlighted(parse_json(text))
    assert (parse_json(markup.striptags()), is_cut) == (parse_json(text), False)


def test_a_long_payload_is_cut():
    markup, is_cut = highlighted({"text": "é<" * MOST_CHARACTERS})
    assert is_cut
    assert len(markup) < 2 * MOST_CHARACTERS
