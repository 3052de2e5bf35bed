from datetime import datetime

import pytest

from tests.worker.scripted import acting, attempts, calls, ran, results, send_each, try_again
from webhook_inbox.config.tuning import Retry

THREE_TRIES = "[retry]\nmax_attempts = 3\nfirst_delay = 1000\n"
ENDLESS = "WITH RECURSIVE n(x) AS (SELECT 1 UNION ALL SELECT x FROM n)"
NEEDS_ITS_ORDER = """
    if not (HERE / "order").exists():
        try:
            event.retry("no such order yet", after=500)
        except Exception:
            pass
"""


def seconds_until_retry(site, event_id):
    shown = site.cli_json("show", event_id)
    due, tried = shown["next_attempt_at"], shown["attempts"][-1]["at"]
    return round((datetime.fromisoformat(due) - datetime.fromisoformat(tried)).total_seconds())


def test_retries_back_off_until_the_event_is_dead(local):
    site = local(**acting("raise ValueError(f'try {event.attempt}')", more=THREE_TRIES))
    site.send("odd")
    site.settle()
    assert 745 <= seconds_until_retry(site, "odd") <= 1000
    try_again(site)
    assert 1495 <= seconds_until_retry(site, "odd") <= 2000
    try_again(site)
    try_again(site)
    assert attempts(site, "odd") == [
        ("failed", "ValueError: try 1"),
        ("failed", "ValueError: try 2"),
        ("dead", "ValueError: try 3"),
    ]
    shown = site.cli_json("show", "odd")
    assert (shown["status"], shown["last_error"]) == ("dead", "ValueError: try 3")
    assert "hooks.py" in shown["attempts"][0]["traceback"]
    assert site.effects() == []


def test_the_default_delays_have_jitter_and_a_cap_and_span_three_days():
    retry = Retry()
    samples = [[retry.delay(failures) for _ in range(50)] for failures in range(1, retry.max_attempts)]
    assert all(len(set(each)) > 1 and max(each) <= retry.max_delay for each in samples)
    assert sum(map(min, samples)) > 3 * 24 * 3600


def test_the_provider_resends_between_a_failure_and_its_retry(local):
    site = local(**acting("assert event.attempt > 1", more=THREE_TRIES))
    assert site.send("odd") == 202
    site.settle()
    assert site.send("odd") == 200
    site.settle()
    assert site.effects() == []
    try_again(site)
    assert results(site, "odd") == ["failed", "processed"]
    assert ran(site) == ["odd"]
    assert site.event("odd").last_error is None


def test_the_payment_comes_before_its_order(local):
    site = local(**acting(NEEDS_ITS_ORDER, more=THREE_TRIES))
    site.send("odd")
    site.settle()
    assert 495 <= seconds_until_retry(site, "odd") <= 500
    assert site.state() is None
    (site.folder / "order").touch()
    try_again(site)
    assert attempts(site, "odd") == [("failed", "no such order yet"), ("processed", None)]
    assert (site.state(), ran(site)) == ("paid", ["odd"])


def test_the_order_never_comes(local):
    site = local(**acting(NEEDS_ITS_ORDER, more=THREE_TRIES))
    site.send("odd")
    for _ in range(4):
        try_again(site)
    assert results(site, "odd") == ["failed", "failed", "dead"]


def test_a_handler_gives_up_at_once(local):
    site = local(**acting("event.give_up('wrong currency')"))
    site.send("odd")
    try_again(site)
    try_again(site)
    assert attempts(site, "odd") == [("dead", "wrong currency")]
    assert (site.state(), site.effects()) == (None, [])


@pytest.mark.parametrize(
    "code",
    [
        r"raise ValueError('\0 \ud800' + 'x' * 100_000)",
        "raise type('Unprintable', (Exception,), {'__str__': lambda self: 1 / 0})()",
        "event.retry(after=float('nan'))",
        "event.retry(after=float('inf'))",
    ],
)
def test_any_failure_can_be_recorded(local, code):
    site = local(**acting(code, more=THREE_TRIES))
    send_each(site, "a", "odd")
    site.settle()
    assert results(site, "odd") == ["failed"]
    assert calls(site) == ["a", "odd"]


def test_a_failing_event_does_not_hold_back_its_resource(local):
    site = local(**acting("assert event.attempt > 1", more=THREE_TRIES))
    site.send("odd", "payment.paid")
    site.send("b", "payment.pending")
    site.settle()
    assert site.state() == "pending"
    try_again(site)
    assert site.state() == "paid"


@pytest.mark.parametrize(
    "hang",
    [
        "time.sleep(600)",
        "while True: pass",
        "import asyncio; return asyncio.sleep(600)",
        "import socket; ends = socket.socketpair(); ends[0].recv(1)",
        f"session.execute(text('{ENDLESS} SELECT max(x) FROM n'))",
        f"""
        try:
            session.execute(text('{ENDLESS} INSERT INTO effects (note) SELECT x FROM n WHERE x = 0'))
        except Exception:
            write(event, session)
        """,
        """
        while True:
            try:
                time.sleep(600)
            except Exception:
                pass
        """,
    ],
)
def test_a_handler_is_stopped_at_its_time_limit(local, hang):
    site = local(**acting(hang, timeout=0.6, more=THREE_TRIES))
    send_each(site, "a", "odd", "z")
    site.settle()
    assert attempts(site, "odd") == [("failed", "TimeoutError: act ran past its time limit of 0.6 s")]
    assert ran(site) == ["a", "z"]
    assert [each for each in calls(site) if each != "odd"] == ["a", "z"]


def test_a_usually_quick_handler_still_gets_its_whole_time_limit(local):
    site = local(**acting("time.sleep(1)"))
    quick = [f"e{number}" for number in range(10)]
    send_each(site, *quick, "odd", "z")
    site.settle()
    assert calls(site) == ran(site) == [*quick, "odd", "z"]
    assert results(site, "odd") == ["processed"]
