"""From a signed request to a changed state, through real processes."""

import json
import random
from concurrent.futures import ThreadPoolExecutor

from tests.support.sender import envelope, sign
from tests.support.site import PAY

FULFIL = """
[handlers.fulfil]
source = "pay"
on = "first"
states = ["@paid"]
call = "hooks:fulfil"
"""
HOOKS = """
from sqlalchemy import text

def fulfil(event, session):
    values = {"id": event.id, "note": event.resource_id}
    session.execute(text("INSERT INTO effects VALUES (:id, 'fulfil', :note)"), values)
"""


def test_a_sent_event_changes_its_resource(deploy):
    site = deploy().up()
    sent = site.cli(
        "send", "pay", "--id", "e1", "--type", "invoice.paid", "--resource", "r1", "--url", site.url
    )
    assert "202" in sent.stdout
    assert site.wait_for("e1").outcome == "applied"
    assert site.cli_json("resource", "pay", "r1")["state"] == "paid"

    site.wait_until(lambda: '"log":"outcome"' in site.logs())
    lines = {
        line["log"]: line
        for line in map(json.loads, (x for x in site.logs().splitlines() if x.startswith("{")))
    }
    about = {"source": "pay", "event_id": "e1", "event_type": "invoice.paid", "resource_id": "r1"}
    assert lines["delivery"].items() >= (about | {"verification": "valid", "result": "new"}).items()
    assert lines["publish"]["result"] == "published"
    assert lines["outcome"].items() >= (about | {"result": "processed", "outcome": "applied"}).items()


def test_parallel_posts_of_one_event_have_one_effect(deploy):
    site = deploy(config=PAY + FULFIL, hooks=HOOKS).up()
    with ThreadPoolExecutor(20) as pool:
        for number in range(10):
            answers = pool.map(site.post, [sign(envelope(f"e{number}", resource_id=f"r{number}"))] * 20)
            assert sorted(answer.status for answer in answers) == [200] * 19 + [202]
    site.settle()
    assert site.effects() == [(f"e{number}", "fulfil") for number in range(10)]


def test_shuffled_and_duplicated_events_end_in_the_right_states(deploy):
    site = deploy(config=PAY + FULFIL, hooks=HOOKS).up()
    story, chance = ["created", "pending", "paid", "settled"], random.Random(1)
    lengths = {f"r{number}": chance.randint(1, 4) for number in range(600)}
    events = [
        (f"{name}-{step}", f"order.{story[step]}", name, step)
        for name in lengths
        for step in range(lengths[name])
    ]
    load = events + chance.sample(events, len(events) // 10)
    chance.shuffle(load)
    with ThreadPoolExecutor(16) as pool:
        statuses = list(pool.map(lambda event: site.send(*event), load))
    assert (statuses.count(202), statuses.count(200)) == (len(events), len(events) // 10)
    site.settle()
    assert set(site.statuses().values()) == {"processed"}
    assert dict(site.sql("SELECT resource_id, state FROM webhook_resources")) == {
        name: story[n - 1] for name, n in lengths.items()
    }
    assert sorted(site.sql("SELECT note FROM effects")) == sorted(
        (name,) for name, n in lengths.items() if n >= 3
    )
