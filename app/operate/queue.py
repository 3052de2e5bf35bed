"""The events that wait for an operator, grouped by cause, and acting on many events at once."""

import time
from dataclasses import dataclass
from typing import Literal

from sqlalchemy import select

from app.operate import actions, scan
from app.operate.census import census
from app.operate.events import Record, receipts
from app.operate.selection import CAUSE, Selection, count
from app.operate.stats import HELD
from app.storage.database import Database
from app.storage.tables import events

Verb = Literal["replay", "discard"]

MOST_CAUSES = 100
# How long one request acts before it hands back a cursor.
PATIENCE = 2.0
# Small, since on SQLite deliveries wait for each step's transaction.
_STEP = 200
_SAMPLE = 10
_ELIGIBLE = {"replay": actions.REPLAYABLE, "discard": actions.DISCARDABLE}


def causes(database: Database) -> list[Record]:
    """The largest groups first, each with its newest event as an example."""
    rows = select(events.c.id, events.c.received_at, events.c.source, events.c.status, CAUSE.label("cause"))
    with database.connect() as connection:
        found = [
            each
            for status in HELD
            for each in census(connection, rows.where(events.c.status == status)).items()
        ]
    found = sorted(found, key=lambda each: (-each[1].count, each[0]))[:MOST_CAUSES]
    examples = {event["id"]: event for event in receipts(database, [group.newest_id for _, group in found])}
    return [
        {
            "source": source,
            "status": status,
            "cause": cause,
            "events": round(group.count),
            "is_estimate": group.is_estimate,
            "first_received_at": group.earliest,
            "last_received_at": group.latest,
            "example": examples[group.newest_id],
        }
        for (source, status, cause), group in found
        if group.newest_id in examples
    ]


def size(database: Database, most: int) -> int:
    """Counts no further than `most`."""
    return count(database, events.c.status.in_(HELD), most)


@dataclass
class Preview:
    total: int
    # The count stopped at `total`, and there are more.
    is_capped: bool
    # Those that match the filters, but to which the verb doesn't apply. Not counted if capped.
    left_out: int
    sample: list[Record]
    # Acting on this leaves out whatever arrives after the preview.
    span: scan.Span


def preview(database: Database, verb: Verb, selection: Selection, most: int | None = None) -> Preview:
    span = scan.span_of(database, selection)
    matching = selection.condition() & span.condition()
    total = count(database, matching & _ELIGIBLE[verb], most and most + 1)
    sample: list[int] = []
    for ids, _ in scan.steps(database, selection, span, _SAMPLE, also=_ELIGIBLE[verb]) if total else ():
        sample += ids
        if len(sample) >= min(total, _SAMPLE):
            break
    shown = receipts(database, sample[:_SAMPLE])
    if most and total > most:
        return Preview(most, True, 0, shown, span)
    return Preview(total, False, max(count(database, matching) - total, 0), shown, span)


def act(
    database: Database,
    verb: Verb,
    selection: Selection,
    within: scan.Span,
    operator: str,
    force: bool = False,
) -> tuple[int, scan.Span]:
    """Oldest first, for a bounded time. Returns how many it acted on, and the span that is left."""
    done, deadline = 0, time.monotonic() + PATIENCE
    rest = span = scan.span_of(database, selection, within)
    for ids, rest in scan.steps(database, selection, span, _STEP, oldest_first=True, also=_ELIGIBLE[verb]):
        if ids and verb == "replay":
            done += actions.replay(database, ids, operator, force=force)
        elif ids:
            done += actions.discard(database, ids, operator)
        if not rest or time.monotonic() > deadline:
            break
        # Long enough for a writer that polls for SQLite's lock to get it.
        time.sleep(0.005)
    return done, rest
