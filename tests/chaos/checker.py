"""Compares what happened with a model written from the manual. It imports nothing from the inbox."""

from collections import Counter, defaultdict
from contextlib import closing
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

import psycopg2

TIERS = {"created": 0, "pending": 1, "failed": 1, "expired": 2, "paid": 3, "settled": 4, "refunded": 5}
FULFILLED = ("paid", "settled")
KINDS = (
    "events lost",
    "events unfinished",
    "effects missing",
    "effects doubled",
    "resources run twice at once",
    "states wrong",
    "forwards missing",
    "forwards out of order",
)


class Sent(NamedTuple):
    id: str
    resource: str
    state: str
    # No two events of a resource share one, so tier and time decide.
    second: int
    quirk: str | None = None


@dataclass
class Evidence:
    sent: list[Sent]
    # Event and HTTP status.
    acknowledgements: list[tuple[str, int]]
    # Event and its status in the inbox.
    receipts: list[tuple[str, str]]
    # Resource, event and turn.
    ledger: list[tuple[str, str, int]]
    notices: list[str]
    fulfilments: list[str]
    # By resource: its state in the inbox, and the last event that `update` ran for.
    states: dict[str, str]
    mirror: dict[str, str]
    # Resource, event, state and answer, in the order that the destination saw them.
    arrivals: list[tuple[str, str, str, str]]


def gather(sent, acknowledgements, database_url, arrivals_path):
    with closing(psycopg2.connect(database_url)) as connection, connection.cursor() as cursor:

        def rows(query):
            cursor.execute(query)
            return cursor.fetchall()

        return Evidence(
            sent,
            acknowledgements,
            rows("SELECT event_id, status FROM webhook_inbox"),
            rows("SELECT resource_id, event_id, turn FROM ledger"),
            [event for (event,) in rows("SELECT event_id FROM notices")],
            [event for (event,) in rows("SELECT event_id FROM fulfilments")],
            dict(rows("SELECT resource_id, state FROM webhook_resources")),
            dict(rows("SELECT resource_id, event_id FROM mirror")),
            [tuple(line.split()) for line in arrivals_path.read_text().splitlines()],
        )


def check(evidence):
    """What is wrong, by kind."""
    found = {kind: [] for kind in KINDS}
    acknowledged = {event for event, _ in evidence.acknowledgements}
    events = {event.id: event for event in evidence.sent if event.id in acknowledged}
    histories = _histories(evidence, found)
    _check_receipts(evidence, events, found)
    _check_states(evidence, events, found)

    # Which events change a state depends on the order they ran in, which the ledger has.
    notices, fulfilments, forwards = [], [], {}
    for resource, history in histories.items():
        forwards[resource] = steps = list(_steps([events[event] for event in history if event in events]))
        notices += [next(run)[0] for _, run in groupby(steps, key=lambda step: step[1])]
        fulfilments += [event for event, state in steps if state in FULFILLED][:1]
    for table, expected, written in (
        ("ledger", list(events), [event for _, event, _ in evidence.ledger]),
        ("notices", notices, evidence.notices),
        ("fulfilments", fulfilments, evidence.fulfilments),
    ):
        found["effects missing"] += [(table, event) for event in Counter(expected) - Counter(written)]
        found["effects doubled"] += [(table, event) for event in Counter(written) - Counter(expected)]
    _check_forwards(evidence, events, forwards, found)
    return found


def _rank(event):
    return TIERS[event.state], event.second


def _steps(history):
    """Each event, with its resource's state after it."""
    for count, event in enumerate(history, 1):
        yield event.id, max(history[:count], key=_rank).state


def _histories(evidence, found):
    histories = defaultdict(list)
    for resource, event, turn in sorted(evidence.ledger, key=lambda row: row[2]):
        if turn < len(histories[resource]):
            found["resources run twice at once"].append((resource, event))
        histories[resource].append(event)
    return histories


def _check_receipts(evidence, events, found):
    statuses = dict(evidence.receipts)
    # A second "accepted" means that the inbox had lost the first.
    accepted = Counter(event for event, status in evidence.acknowledgements if status == 202)
    found["events lost"] += [event for event in events if event not in statuses or accepted[event] > 1]
    found["events unfinished"] += [row for row in evidence.receipts if row[1] != "processed"]


def _check_states(evidence, events, found):
    greatest = {event.resource: event for event in sorted(events.values(), key=_rank)}
    for resource, event in greatest.items():
        stored = evidence.states.get(resource), evidence.mirror.get(resource)
        if stored != (event.state, event.id):
            found["states wrong"].append((resource, stored, event))


def _check_forwards(evidence, events, expected, found):
    taken = {event for _, event, _, answer in evidence.arrivals if answer == "200"}
    found["forwards missing"] += [event for event in events if event not in taken]
    seen = defaultdict(list)
    for resource, event, state, _ in evidence.arrivals:
        seen[resource].append((event, state))
    for resource, steps in seen.items():
        # The latest may be repeated. Refused requests count too: nothing may overtake one.
        distinct, allowed = [step for step, _ in groupby(steps)], expected.get(resource, [])
        if distinct != allowed[: len(distinct)]:
            found["forwards out of order"].append((resource, steps, allowed))
