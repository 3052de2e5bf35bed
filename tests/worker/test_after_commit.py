"""`after_commit` handlers, in this process. test_after_commit_running.py has crashes and signals."""

import json
import sys
from dataclasses import asdict
from datetime import datetime

import pytest

from tests.admin.shop import BEARER, words
from tests.forwarding.driving import after_commit, forwards, send_all, send_round
from tests.support.sender import sign
from tests.support.site import PAY
from tests.support.waiting import wait_until
from webhook_inbox.config.errors import ConfigError
from webhook_inbox.config.file import load_config
from webhook_inbox.maintenance.alerts import Alerts

HOOKS = """
import asyncio, sys, threading, time

calls, inside, loops = [], [], set()
together = threading.Barrier(3)

def note(event):
    calls.append(event)

def note_inside(event, session):
    inside.append(event)
    if event.payload["data"].get("roll_back") and event.attempt == 1:
        raise ValueError

def obey(event):
    calls.append(event)
    if event.attempt == 1:
        exec(event.payload["data"].get("do", ""))

async def obey_async(event):
    loops.add(asyncio.get_running_loop())
    await asyncio.sleep(0)
    obey(event)

def decorated(event):
    return obey_async(event)

async def give_up_in_a_group(event):
    async with asyncio.TaskGroup() as group:
        group.create_task(obey_async(event))

def change(event):
    calls.append((event.id, dict(event.payload)))
    event.payload.clear()

def meet(event):
    together.wait(20)

def spin(event):
    try:
        while True:
            time.sleep(0.01)
    finally:
        calls.append("stopped")

async def spin_async(event):
    spin(event)

async def wait_async(event):
    try:
        await asyncio.sleep(600)
    finally:
        calls.append("stopped")
"""
INSIDE = '[handlers.inside]\nsource = "pay"\non = "event"\ncall = "hooks:note_inside"\n'
BATCHES = """
[providers.batches]
batch = "items"
fields = { event_id = "id", event_type = "type" }

[providers.batches.signature]
header = "X-Signature-SHA256"
timestamp_header = "X-Webhook-Timestamp"
signed = "{timestamp}.{body}"
"""
sqlite_only = pytest.mark.parametrize("backend", ["sqlite"])
sync_and_async = pytest.mark.parametrize("function", ["obey", "obey_async"])


def hooks():
    return sys.modules["hooks"]


def called():
    return [(event.id, event.attempt) for event in hooks().calls]


def test_it_gets_the_event_that_a_handler_in_the_transaction_got(local):
    site = local(config=PAY + after_commit("note") + INSIDE, hooks=HOOKS)
    site.send("e2", "payment.pending", data={"amount": 1.1})
    site.send("e1", "payment.pending")
    site.send("e3", "payment.paid", at=1, data={"padding": "x" * 20_000})
    site.settle()
    assert hooks().calls == []

    send_all(site)
    assert list(map(asdict, hooks().calls)) == list(map(asdict, hooks().inside))
    seen = [(event.outcome, event.state, event.ambiguous) for event in hooks().calls]
    assert seen == [("applied", "pending", False), ("stale", "pending", True), ("applied", "paid", False)]


@sqlite_only
def test_an_item_of_a_batch_is_each_calls_own_copy(local):
    handlers = after_commit("change") + after_commit("change", name="other")
    site = local(config=BATCHES + PAY.replace("generic", "batches") + handlers, hooks=HOOKS)
    items = [{"id": name, "type": "opened"} for name in "ab"]
    site.post(sign(json.dumps({"items": items}).encode(), "batch", scheme="generic-hex"))
    site.settle()
    send_round(site, "out", "other")
    assert sorted(hooks().calls) == sorted(2 * [(item["id"], item) for item in items])


def test_it_does_not_run_for_an_attempt_that_was_rolled_back(local):
    site = local(config=PAY + after_commit("note") + INSIDE, hooks=HOOKS)
    site.send("e1", data={"roll_back": True})
    send_all(site)
    assert (called(), forwards(site)) == ([], {})

    site.make_due()
    send_all(site)
    assert called() == [("e1", 1)]


@sync_and_async
def test_a_failure_is_retried_in_order_and_reruns_nothing_else(local, function):
    site = local(config=PAY + after_commit(function) + INSIDE, hooks=HOOKS)
    site.send("a1", "payment.pending", "a", data={"do": "sys.exit(3)"})
    site.send("a2", "payment.paid", "a")
    site.send("b1", "payment.paid", "b")
    send_all(site)
    assert forwards(site) == {"a1": "failed", "a2": "waiting", "b1": "delivered"}

    site.make_due()
    send_all(site)
    assert called()[2:] == [("a1", 2), ("a2", 1)]
    assert (len(hooks().inside), set(site.statuses().values())) == (3, {"processed"})


@sqlite_only
@pytest.mark.parametrize("function", ["obey", "obey_async", "decorated", "give_up_in_a_group"])
def test_retry_and_give_up(local, function):
    site = local(config=PAY + after_commit(function) + "[retry]\nfirst_delay = 9000", hooks=HOOKS)
    site.send("later", resource_id="a", data={"do": "event.retry('busy', after=600)"})
    site.send("never", resource_id="b", data={"do": "event.give_up('no address')"})
    send_all(site)

    never, later = site.cli_json("forwards", "list")
    assert (never["status"], never["last_error"], later["last_error"]) == ("dead", "no address", "busy")
    due, tried = map(datetime.fromisoformat, (later["next_attempt_at"], later["attempts"][0]["at"]))
    assert 590 < (due - tried).total_seconds() < 610


@sqlite_only
def test_failures_open_no_breaker_and_concurrency_caps_the_calls(local):
    site = local(config=PAY + after_commit("obey"), hooks=HOOKS)
    for number in range(25):
        site.send(f"e{number}", resource_id=f"r{number}", data={"do": "raise ConnectionError"})
    site.settle()
    site.restart(PAY + after_commit("obey") + "[retry]\nfirst_delay = 600")
    assert [send_round(site) for _ in range(4)] == [10, 10, 5, 0]


@sqlite_only
def test_calls_run_at_the_same_time(local):
    site = local(config=PAY + after_commit("meet"), hooks=HOOKS)
    for name in "abc":
        site.send(name, resource_id=name)
    send_all(site)
    assert set(forwards(site).values()) == {"delivered"}


@sqlite_only
def test_an_async_handlers_calls_share_a_loop(local):
    site = local(config=PAY + after_commit("obey_async"), hooks=HOOKS)
    for name in "abc":
        site.send(name, resource_id=name)
    send_all(site)
    assert (len(called()), len(hooks().loops)) == (3, 1)


@sqlite_only
@pytest.mark.parametrize("function", ["spin", "spin_async", "wait_async"])
def test_an_overrun_is_stopped_and_shows_where_it_was(local, function):
    site = local(config=PAY + after_commit(function, "timeout = 0.2"), hooks=HOOKS)
    site.send("e1")
    send_all(site)

    [attempt] = site.cli_json("forwards", "list")[0]["attempts"]
    assert (attempt["result"], attempt["error"]) == (
        "failed",
        "TimeoutError: out ran past its time limit of 0.2 s",
    )
    assert attempt["duration_ms"] >= 200
    assert f"in {function}" in attempt["reply"]
    wait_until(lambda: hooks().calls == ["stopped"])


@sqlite_only
def test_a_worker_that_does_not_know_the_handler_leaves_it_to_be_retried(local):
    site = local(config=PAY + after_commit("note"), hooks=HOOKS)
    site.send("e1")
    site.settle()
    site.restart(PAY)
    send_all(site)
    assert forwards(site) == {"e1": "failed"}

    site.restart(PAY + after_commit("note"))
    site.make_due()
    send_all(site)
    assert forwards(site) == {"e1": "delivered"}


@sqlite_only
def test_operators_see_the_traceback_and_can_replay(local, destination):
    chat = destination()
    tables = f'[retry]\nmax_attempts = 1\n[alerts]\nurl = "{chat.url}"'
    site = local(config=PAY + after_commit("obey") + tables, hooks=HOOKS)
    site.send("e1", data={"do": "if len(calls) == 1: raise KeyError('ann' + '@example.com')"})
    send_all(site)

    def page(path):
        return words(site.client.get(path, headers=BEARER).text)

    event_page = f"/inbox/events/{site.cli_json('show', 'e1')['id']}"
    for text in (site.cli("show", "e1").stdout, page(event_page)):
        assert all(part in text for part in ("After commit: out", "in obey", "KeyError: 'ann@example.com'"))
        assert "webhook_inbox" not in text
    assert all(part in page("/inbox") for part in ("pay → hooks:obey", "out: 1 call dead."))
    assert "KeyError dead KeyError: 'ann@example.com'" in page("/inbox/queue")
    assert "hooks:obey" in site.cli("forwards", "destinations").stdout
    Alerts(site.inbox, site.inbox.config.settings.alerts).send_due()
    assert chat.requests[0].json["text"].endswith("Handler out has dead calls: 1.")

    site.cli("forwards", "pause", "out")
    site.cli("forwards", "replay", "e1")
    assert "out is paused, with 1 call waiting." in page("/inbox/forwards")
    site.cli("forwards", "resume", "out")
    send_all(site)
    assert all("returned" in page(path) for path in ("/inbox/forwards", event_page))


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (
            after_commit("note", "breaker_failures = 3"),
            "breaker_failures is only for a handler with forward;",
        ),
        (INSIDE + "concurrency = 3", "concurrency is only for a handler with forward or after_commit"),
    ],
)
def test_a_key_that_would_do_nothing_is_refused(tmp_path, table, message):
    (path := tmp_path / "inbox.toml").write_text(PAY + table)
    with pytest.raises(ConfigError, match=message):
        load_config(path, secrets=False)
