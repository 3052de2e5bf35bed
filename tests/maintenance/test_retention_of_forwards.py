from contextlib import closing

import pytest

from tests.forwarding.driving import ENV, forward, forwards, send_all
from tests.maintenance.ageing import let_pass, prune, with_bodies
from tests.support.destination import Destination
from tests.support.site import PAY


@pytest.fixture
def service():
    with closing(Destination(lambda request: 400 if request.json["event_id"] == "dead" else 200)) as server:
        yield server


@pytest.fixture
def site(local, service):
    return local(config=PAY + "[retry]\nmax_attempts = 1" + forward(service.url), env=ENV)


def test_a_forward_that_waits_keeps_its_body_and_is_sent(site, service):
    site.send("e1")
    site.settle()
    let_pass(site, 500)
    assert prune(site) == {}

    send_all(site)
    assert service.delivered() == ["e1"]
    let_pass(site, 91)
    assert prune(site) == {"bodies": 1, "attempts": 2}
    let_pass(site, 310)
    assert prune(site) == {"receipts": 1, "history": 1}
    assert site.sql("SELECT * FROM webhook_forwards") == []


def test_a_dead_forward_keeps_those_that_passed_it_so_its_replay_is_marked_stale(site, service):
    site.send("before", "payment.created")
    site.send("dead", "payment.pending", at=1)
    site.send("after", "payment.paid", at=2)
    site.send("other", resource_id="r2")
    send_all(site)
    let_pass(site, 500)

    prune(site)
    assert forwards(site) == {"dead": "dead", "after": "delivered"}
    assert with_bodies(site) == {"dead", "after"}
    site.cli("forwards", "replay", "--status", "dead", "--yes")
    send_all(site)
    replayed = service.requests[-1].json
    assert (replayed["event_id"], replayed["superseded"], replayed["state"]) == ("dead", True, "paid")

    site.cli("forwards", "discard", "--status", "dead", "--yes")
    let_pass(site, 401)
    assert prune(site)["receipts"] == 2
