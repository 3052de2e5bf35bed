"""In order for each resource, through retries, dead forwards and replays."""

import random

import pytest

from tests.forwarding.driving import ENV, forward, forwards, send_all
from tests.support.sender import envelope, sign
from tests.support.site import PAY

STATES = ["created", "pending", "paid", "settled", "refunded"]
ONE_ATTEMPT = "\n[retry]\nmax_attempts = 1\n"


def refusing(*event_ids):
    """Answers 400 while an event's ID is in the returned set."""
    refused = set(event_ids)
    return refused, lambda request: 400 if request.json["event_id"] in refused else 200


def test_a_retrying_forward_holds_back_only_its_own_resource(local, destination):
    refused, answer = refusing("a1")
    service = destination(answer)
    site = local(config=PAY + forward(service.url), env=ENV)
    site.send("a1", "payment.pending", "a")
    site.send("a2", "payment.paid", "a")
    site.send("b1", "payment.paid", "b")
    send_all(site)
    assert forwards(site) == {"a1": "failed", "a2": "waiting", "b1": "delivered"}

    refused.clear()
    site.make_due()
    send_all(site)
    assert service.delivered() == ["b1", "a1", "a2"]
    ids = [(each.json["event_id"], each.headers["webhook-id"]) for each in service.requests]
    assert (len(ids), len(set(ids)), len({webhook_id for _, webhook_id in ids})) == (4, 3, 3)


def test_a_stale_event_carries_the_resources_state_and_not_its_own(local, destination):
    service = destination()
    site = local(config=PAY + forward(service.url), env=ENV)
    site.send("e2", "payment.paid")
    site.send("e1", "payment.pending")
    send_all(site)

    sent = [(each.json["outcome"], each.json["state"]) for each in service.requests]
    assert sent == [("applied", "paid"), ("stale", "paid")]


@pytest.mark.parametrize("command", [("replay", "e1"), ("forwards", "replay", "e1")])
def test_a_dead_forward_lets_later_ones_pass_and_is_marked_when_replayed(local, destination, command):
    refused, answer = refusing("e1")
    service = destination(answer)
    site = local(config=PAY + forward(service.url, on="transition") + ONE_ATTEMPT, env=ENV)
    site.send("e1", "payment.pending")
    site.send("e2", "payment.paid")
    send_all(site)
    assert forwards(site) == {"e1": "dead", "e2": "delivered"}

    refused.clear()
    site.cli(*command)
    send_all(site)
    first, _, again = service.requests
    assert (again.json["superseded"], again.json["outcome"], again.json["state"]) == (True, "stale", "paid")
    assert again.headers["webhook-superseded"] == "true"
    assert again.headers["webhook-id"] == first.headers["webhook-id"]
    assert forwards(site) == {"e1": "delivered", "e2": "delivered"}


def test_dead_forwards_replayed_together_arrive_in_order_and_end_on_the_newest(local, destination):
    refused, answer = refusing("e1", "e2")
    service = destination(answer)
    site = local(config=PAY + forward(service.url) + ONE_ATTEMPT, env=ENV)
    site.send("e1", "payment.pending")
    site.send("e2", "payment.paid")
    send_all(site)

    refused.clear()
    site.cli("forwards", "replay", "--status", "dead", "--yes")
    send_all(site)
    assert service.delivered() == ["e1", "e2"]
    assert [each.json["superseded"] for each in service.requests[2:]] == [True, False]


def test_a_plain_replay_sends_nothing_twice_and_force_does(local, destination):
    service = destination()
    site = local(config=PAY + forward(service.url), env=ENV)
    site.send("e1")
    send_all(site)
    site.cli("replay", "e1")
    send_all(site)
    assert service.delivered() == ["e1"]

    site.cli("replay", "e1", "--force")
    send_all(site)
    assert service.delivered() == ["e1", "e1"]


def test_a_discarded_forward_is_no_longer_dead(local, destination):
    site = local(config=PAY + forward(destination(lambda _: 410).url) + ONE_ATTEMPT, env=ENV)
    site.send("e1")
    send_all(site)
    site.cli("forwards", "discard", "e1")
    assert forwards(site) == {"e1": "discarded"}


@pytest.mark.parametrize("seed", range(3))
def test_whatever_fails_or_is_replayed_no_state_goes_backwards(local, destination, seed):
    chance = random.Random(seed)
    failing = random.Random(seed)
    service = destination(lambda _: 400 if failing and failing.random() < 0.4 else 200)
    site = local(config=PAY + forward(service.url) + "[retry]\nmax_attempts = 2", env=ENV)
    events = [(resource, state) for resource in "abc" for state in STATES]
    chance.shuffle(events)
    for count, (resource, state) in enumerate(events, 1):
        site.send(f"{resource}-{state}", f"payment.{state}", resource)
        if chance.random() < 0.5:
            site.make_due()
            send_all(site)
        if chance.random() < 0.6:
            earlier = "-".join(chance.choice(events[:count]))
            command = chance.choice([["replay"], ["replay", "--force"], ["forwards", "replay"]])
            site.cli(*command, earlier, check=False)
    failing = None
    for _ in range(2):
        site.make_due()
        send_all(site)
        site.cli("forwards", "replay", "--status", "dead", "--yes")

    assert set(service.delivered()) == {"-".join(each) for each in events}
    for resource in "abc":
        seen = [each.json for each in service.requests if each.json["resource_id"] == resource]
        ranks = [STATES.index(each["state"]) for each in seen]
        sequences = [each["sequence"] for each in seen]
        assert (ranks, sequences) == (sorted(ranks), sorted(sequences))
        assert seen[-1]["state"] == "refunded"


def test_a_stale_forward_that_carried_a_newer_state_supersedes_an_earlier_one(local, destination):
    refused, answer = refusing("p1")
    service = destination(answer)
    site = local(config=PAY + forward(service.url, 'events = ["payment.paid"]') + ONE_ATTEMPT, env=ENV)
    site.send("p1", "payment.paid")
    site.send("unforwarded", "payment.refunded")
    site.send("p2", "payment.paid", at=1)
    send_all(site)

    refused.clear()
    for _ in range(2):
        site.cli("forwards", "replay", "p1")
        send_all(site)
    sent = [(each.json["state"], each.json["superseded"]) for each in service.requests[1:]]
    assert sent == [("refunded", False), ("refunded", True), ("refunded", True)]


def test_a_forward_stays_passed_once_its_successor_is_pruned(local, destination):
    service = destination()
    site = local(config=PAY + forward(service.url), env=ENV)
    site.send("e1", "payment.pending")
    site.send("e2", "payment.paid")
    send_all(site)
    site.sql("DELETE FROM webhook_forwards WHERE state = 'paid'")
    site.sql("DELETE FROM webhook_events WHERE event_id = 'e2'")

    site.cli("forwards", "replay", "e1")
    send_all(site)
    assert (service.requests[2].json["state"], service.requests[2].json["superseded"]) == ("paid", True)


def test_a_forced_replay_sends_the_standing_under_todays_rank_table(local, destination):
    service = destination()
    config = PAY + forward(service.url) + '[sources.pay.lifecycles.payment]\nevents = ["payment.*"]\n'
    site = local(config=config + 'ranks = ["paid", "pending"]', env=ENV)
    site.send("e1", "payment.pending")
    site.send("e2", "payment.paid")
    send_all(site)

    site.restart(config + 'ranks = ["pending", "paid"]')
    site.cli("replay", "e2", "--force")
    send_all(site)
    assert [each.json["state"] for each in service.requests] == ["pending", "pending", "paid"]


def test_a_forward_that_cannot_be_built_fails_and_does_not_block_its_resource(local, destination):
    service = destination()
    site = local(
        config=PAY + forward(service.url, 'transform = "floor(payload.data.n)"') + ONE_ATTEMPT, env=ENV
    )
    site.post(sign(envelope("e1", data={"n": 0.5}).replace(b"0.5", b"1e5000")))
    site.send("e2", data={"n": 1})
    send_all(site)
    assert forwards(site) == {"e1": "dead", "e2": "delivered"}
