"""How much a destination is sent."""

import threading
import time
from datetime import datetime

from tests.forwarding.driving import ENV, forward, forwards, send_all, send_round
from tests.support.site import PAY


def fill(site, count):
    for number in range(count):
        site.send(f"e{number}", resource_id=f"r{number}")
    site.settle()


def end_hold(site):
    site.sql("UPDATE webhook_destinations SET held_until = NULL")


def breaker(site):
    return site.cli_json("forwards", "destinations")[0]["breaker"]


def test_no_more_are_on_their_way_than_the_concurrency_cap(local, destination):
    site = local(config=PAY + forward(destination().url, "concurrency = 3"), env=ENV)
    fill(site, 7)
    assert [send_round(site) for _ in range(4)] == [3, 3, 1, 0]


def test_requests_are_spaced_by_the_rate_limit(local, destination):
    service = destination()
    site = local(config=PAY + forward(service.url, "rate_limit = 10"), env=ENV)
    fill(site, 11)
    started = time.monotonic()
    send_all(site)

    assert len(service.delivered()) == 11
    assert all(each.at - started >= turn / 10 - 0.02 for turn, each in enumerate(service.requests))


def test_an_open_breaker_uses_no_attempts_and_one_success_closes_it(local, destination):
    service = destination(lambda _: 503)
    keys = "concurrency = 2", "breaker_failures = 2", "breaker_seconds = 600"
    site = local(config=PAY + forward(service.url, *keys), env=ENV)
    fill(site, 6)
    send_all(site)
    site.make_due()
    assert (send_round(site), len(service.requests), breaker(site)) == (0, 2, "open")

    end_hold(site)
    assert (breaker(site), send_round(site), breaker(site)) == ("probing", 1, "open")

    service.answer = lambda _: 200
    end_hold(site)
    site.make_due()
    assert (send_round(site), breaker(site), send_round(site)) == (1, "closed", 2)
    send_all(site)
    assert (len(service.delivered()), len(service.requests)) == (6, 9)


def test_refusing_some_forwards_does_not_open_the_breaker(local, destination):
    site = local(config=PAY + forward(destination(lambda _: 422).url, "breaker_failures = 1"), env=ENV)
    fill(site, 3)
    send_all(site)
    assert (set(forwards(site).values()), breaker(site)) == ({"failed"}, "closed")


def test_retry_after_delays_the_forward_and_with_429_the_whole_destination(local, destination):
    service = destination(lambda _: (429, {"retry-after": "600"}, b"slow down"))
    site = local(config=PAY + forward(service.url, "concurrency = 1"), env=ENV)
    fill(site, 2)
    send_all(site)
    assert len(service.requests) == 1

    service.answer = lambda _: 200
    end_hold(site)
    send_all(site)
    assert forwards(site) == {"e0": "failed", "e1": "delivered"}
    [failed] = site.cli_json("forwards", "list", "--status", "failed")
    [attempt] = failed["attempts"]
    assert (attempt["status_code"], attempt["reply"]) == (429, "slow down")
    waited = datetime.fromisoformat(failed["next_attempt_at"]) - datetime.fromisoformat(attempt["at"])
    assert 590 < waited.total_seconds() < 610


def test_a_request_ends_at_the_timeout(local, destination):
    done = threading.Event()
    site = local(
        config=PAY + forward(destination(lambda _: done.wait() and 200).url, "timeout = 0.2"), env=ENV
    )
    fill(site, 1)
    send_all(site)
    done.set()
    assert site.sql("SELECT status, last_error FROM webhook_forwards") == [
        ("failed", "Timeout: no answer within 0.2 s")
    ]
