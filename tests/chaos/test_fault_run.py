"""The short form of the fault run, and proof that its checker would notice."""

import copy
from itertools import groupby

import pytest

from tests.chaos.checker import check
from tests.chaos.faults import KINDS
from tests.chaos.run import HANDLERS, run


def kinds_found(evidence):
    return {kind for kind, found in check(evidence).items() if found}


@pytest.fixture(scope="module")
def short_run(tmp_path_factory):
    evidence, _ = run(tmp_path_factory.mktemp("chaos"), 3000, len(KINDS), seed=1, longest_fault=1)
    return evidence


def test_every_kind_of_fault_loses_and_doubles_nothing(short_run):
    assert len({event for event, _ in short_run.acknowledgements}) == 3000
    assert {kind: found[:3] for kind, found in check(short_run).items() if found} == {}


def test_a_handler_that_writes_outside_its_transaction_is_caught(tmp_path):
    leak = """
import os, sqlalchemy
from sqlalchemy.orm import Session

outside = sqlalchemy.create_engine(
    os.environ["DATABASE_URL"].replace("://", "+psycopg2://"), isolation_level="AUTOCOMMIT"
)

def ledger(event, _session, inside=ledger):
    with Session(outside) as session:
        inside(event, session)
"""
    evidence, _ = run(tmp_path, 300, 0, seed=1, longest_fault=1, handlers=HANDLERS + leak)
    failing_once = {("ledger", event.id) for event in evidence.sent if event.quirk == "fails"}
    assert failing_once
    assert failing_once <= set(check(evidence)["effects doubled"])


def busiest_resource(evidence):
    """The arrivals of the resource with the most events, without repeats."""
    resource = max(evidence.ledger, key=lambda row: row[2])[0]
    taken = [row for row in evidence.arrivals if row[0] == resource and row[3] == "200"]
    return [row for row, _ in groupby(taken)]


def lose_an_event(evidence):
    evidence.receipts.pop()


def accept_an_event_twice(evidence):
    evidence.acknowledgements += [(evidence.sent[0].id, 202)] * 2


def leave_an_event_waiting(evidence):
    evidence.receipts[0] = evidence.receipts[0][0], "received"


def drop_a_notice(evidence):
    evidence.notices.pop()


def fulfil_twice(evidence):
    evidence.fulfilments.append(evidence.fulfilments[0])


def share_a_turn(evidence):
    resource, event, turn = last = max(evidence.ledger, key=lambda row: row[2])
    evidence.ledger.remove(last)
    evidence.ledger.append((resource, event, turn - 1))


def move_a_state_back(evidence):
    evidence.states[busiest_resource(evidence)[0][0]] = "created"


def mirror_an_old_event(evidence):
    first = evidence.sent[0]
    evidence.mirror[first.resource] = first.id


def drop_a_forward(evidence):
    last = busiest_resource(evidence)[-1]
    evidence.arrivals = [row for row in evidence.arrivals if row != last]


def repeat_an_old_forward(evidence):
    evidence.arrivals.append(busiest_resource(evidence)[0])


def forward_too_soon(evidence):
    evidence.arrivals.insert(0, busiest_resource(evidence)[-1])


def repeat_the_latest_forward(evidence):
    evidence.arrivals.append(busiest_resource(evidence)[-1])


@pytest.mark.parametrize(
    ("plant", "kinds"),
    [
        (lose_an_event, {"events lost"}),
        (accept_an_event_twice, {"events lost"}),
        (leave_an_event_waiting, {"events unfinished"}),
        (drop_a_notice, {"effects missing"}),
        (fulfil_twice, {"effects doubled"}),
        (share_a_turn, {"resources run twice at once"}),
        (move_a_state_back, {"states wrong"}),
        (mirror_an_old_event, {"states wrong"}),
        (drop_a_forward, {"forwards missing"}),
        (repeat_an_old_forward, {"forwards out of order"}),
        (forward_too_soon, {"forwards out of order"}),
        (repeat_the_latest_forward, set()),
    ],
)
def test_the_checker_names_a_planted_fault(short_run, plant, kinds):
    evidence = copy.deepcopy(short_run)
    plant(evidence)
    assert kinds_found(evidence) == kinds
