"""Any order, duplication and batching of a set of events gives the state that the manual's rule gives."""

import itertools

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.sender import envelope, sign
from tests.support.site import PAY

TIERS = [["new"], ["open", "held", "late"], ["lost", "won"], ["closed"]]
LIFECYCLE = f"""
[sources.pay.lifecycles.case]
events = ["case.*"]
ranks = {TIERS}
"""

# Few values of each, so that ties are common.
events = st.fixed_dictionaries(
    {
        "id": st.text("aBé1🙂", min_size=1, max_size=2),
        "resource": st.sampled_from("xy"),
        "state": st.sampled_from(["open", "held", *itertools.chain(*TIERS)]),
        "at": st.none() | st.integers(0, 2),
        "n": st.none() | st.sampled_from([-1, 9, 10]),
    }
)


def delivery(run, event):
    event_id, data = run + event["id"], {"status": event["state"], "n": event["n"]}
    time = {"occurred_at": None} if event["at"] is None else {"at": event["at"]}
    body = envelope(event_id, "case.updated", run + event["resource"], data=data, **time)
    return sign(body, event_id.encode().decode("latin-1"))


def model(story, clock):
    """Narrows the field by one rule after another. It shares nothing with the inbox's sort key."""
    for tier in reversed(TIERS):
        if field := [event for event in story if event["state"] in tier]:
            break
    if known := [event[clock] for event in field if event[clock] is not None]:
        field = [event for event in field if event[clock] == max(known)]
    state = next(state for state in reversed(tier) if any(event["state"] == state for event in field))
    return state, max(event["id"] for event in field if event["state"] == state)


@pytest.mark.parametrize(("clock", "setting"), [("at", ""), ("n", 'sequence = "data.n"')])
def test_the_state_depends_only_on_the_set_of_events(local, clock, setting):
    site = local(config=PAY + LIFECYCLE + setting)
    runs = itertools.count()

    @settings(max_examples=30)
    @given(st.lists(events, min_size=3, max_size=8, unique_by=lambda event: event["id"]), st.data())
    def check(story, data):
        # Every example shares the database, under names of its own.
        run = f"{next(runs)}-"
        duplicates = data.draw(st.lists(st.sampled_from(story), max_size=4))
        arrivals = data.draw(st.permutations(story + duplicates))
        statuses = []
        for event in arrivals:
            statuses.append(site.post(delivery(run, event)).status)
            if data.draw(st.booleans()):
                site.settle()
        site.settle()
        assert sorted(statuses) == [200] * len(duplicates) + [202] * len(story)
        site.cli("replay", run + data.draw(st.sampled_from(story))["id"])
        site.settle()
        for resource in {event["resource"] for event in story}:
            state, greatest = model([event for event in story if event["resource"] == resource], clock)
            query = "SELECT state, event_id FROM webhook_resources WHERE resource_id = :id"
            assert site.sql(query, id=run + resource) == [(state, run + greatest)]

    check()
    assert set(site.statuses().values()) == {"processed"}
