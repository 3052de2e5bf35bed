"""Stories that providers tell out of order."""

import itertools

import pytest

from tests.support.site import PAY

SUBSCRIPTION = """
[sources.pay.lifecycles.subscription]
events = ["subscription.*"]
state = "data.status"
ranks = ["incomplete", ["past_due", "active"], "canceled"]
"""


def tell(site, resource, *steps):
    """Each step is (type, time, data), and is processed before the next arrives. Returns the outcomes."""
    outcomes = []
    for event_type, at, data in steps:
        event_id = f"{resource}-{len(site.statuses())}"
        assert site.send(event_id, event_type, resource, at, data) == 202
        site.settle()
        outcomes.append(site.event(event_id).outcome)
    return outcomes


def subscription(status, at, **data):
    return "subscription.updated", at, {"status": status, **data}


def test_an_outranked_event_is_kept_as_stale(local):
    site = local()
    assert tell(site, "r1", ("invoice.paid", 0, {}), ("invoice.created", 9, {})) == ["applied", "stale"]
    assert set(site.statuses().values()) == {"processed"}
    resource = site.cli_json("resource", "pay", "r1")
    assert resource["state"] == "paid"
    assert sorted(event["outcome"] for event in resource["history"]) == ["applied", "stale"]


def test_a_newer_event_in_the_same_state_changes_nothing(local):
    site = local()
    assert tell(site, "r1", ("order.paid", 0, {}), ("order.paid", 1, {})) == ["applied", "unchanged"]


def test_an_active_subscription_does_not_become_incomplete(local):
    site = local(config=PAY + SUBSCRIPTION)
    tell(site, "r1", subscription("active", 101), subscription("incomplete", 100))
    assert site.state() == "active"


def test_within_a_tier_time_decides_and_then_position(local):
    site = local(config=PAY + SUBSCRIPTION)
    for name, order in {"r1": ("past_due", "active"), "r2": ("active", "past_due")}.items():
        tell(site, name, *(subscription(status, 100) for status in order))
        assert site.state(name) == "active"
        tell(site, name, subscription("past_due", 3700))
        assert site.state(name) == "past_due"
    assert site.sql("SELECT decided_by FROM webhook_events WHERE event_id = 'r1-1'") == [("position",)]


def test_a_sequence_number_takes_the_place_of_time(local):
    site = local(config=PAY + SUBSCRIPTION + 'sequence = "data.n"')
    story = subscription("past_due", 0, n="10"), subscription("active", 50, n=9.0)
    assert (tell(site, "r1", *story), site.state()) == (["applied", "stale"], "past_due")


def test_a_payment_that_fails_and_then_succeeds_is_paid(local):
    site = local()
    story = [("payment.failed", 300, {}), ("payment.succeeded", 360, {})]
    for name, order in zip(("r1", "r2"), itertools.permutations(story), strict=True):
        tell(site, name, *order)
        assert site.state(name) == "paid"


@pytest.mark.parametrize("backend", ["sqlite"])
def test_states_match_in_any_letter_case(local):
    site = local()
    for name, status in {"r1": "PAID", "r2": "Success", "r3": " paid "}.items():
        tell(site, name, ("payment.updated", 0, {"status": status}))
        assert site.state(name) == "paid"


def test_an_unknown_state_waits_for_the_table_to_have_it(local):
    site = local(config=PAY + SUBSCRIPTION)
    tell(site, "r1", subscription("active", 0), subscription("paused", 1))
    assert (site.statuses()["r1-1"], site.state()) == ("quarantined", "active")
    site.restart(PAY + SUBSCRIPTION.replace('"active"', '"active", "paused"'))
    site.cli("replay", "r1-1")
    site.settle()
    assert site.state() == "paused"


def test_after_the_table_is_edited_earlier_events_are_counted_again(local):
    site = local(config=PAY + SUBSCRIPTION)
    tell(site, "r1", subscription("canceled", 0), subscription("active", 5))
    site.restart(PAY + SUBSCRIPTION.replace('], "canceled"]', ', "canceled"]]'))
    tell(site, "r1", subscription("incomplete", 9))
    assert site.state() == "active"
