"""The events and forwards that wait for an operator, grouped by cause, and acting on many at once."""

import re
import time
from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import Column, select

from webhook_inbox.inbox import Inbox
from webhook_inbox.operations import kinds, scan
from webhook_inbox.operations.estimates import estimate_counts
from webhook_inbox.operations.events import Record
from webhook_inbox.operations.kinds import Verb
from webhook_inbox.operations.selection import ForwardSelection, Selection, count
from webhook_inbox.operations.stats import HELD
from webhook_inbox.storage.database import Database
from webhook_inbox.storage.tables import ForwardStatus, events, forwards

MOST_CAUSES = 100
# How long one request acts before it hands back a cursor.
PATIENCE = 2.0
# Small, since on SQLite deliveries wait for each step's transaction.
_STEP = 200
_SAMPLE = 10
_IS_DEAD = forwards.c.status == ForwardStatus.DEAD


def causes(inbox: Inbox) -> list[Record]:
    """The largest groups first, each with its newest event as an example."""
    return _grouped(inbox, [Selection(status=status) for status in HELD], events.c.source)


def forward_causes(inbox: Inbox) -> list[Record]:
    # One destination at a time, as their index is ordered.
    with inbox.database.connect() as connection:
        names = connection.scalars(select(forwards.c.destination).where(_IS_DEAD).distinct()).all()
    parts = [ForwardSelection(status=ForwardStatus.DEAD, destination=name) for name in names]
    return _grouped(inbox, parts, forwards.c.destination)


def _grouped(inbox: Inbox, parts: Sequence[Selection], owner: Column[str]) -> list[Record]:
    found = []
    with inbox.database.connect() as connection:
        for part in parts:
            groups = estimate_counts(connection, part, part.arrival, owner, part.held_for.label("cause"))
            found += [(part, *each) for each in groups.items()]
    if not (found := sorted(found, key=lambda each: (-each[2].count, each[1]))[:MOST_CAUSES]):
        return []
    newest = kinds.read(inbox, parts[0], [group.newest_id for *_, group in found])
    examples = {record["id"]: record for record in newest}
    return [
        {
            owner.name: name,
            "status": part.status,
            "cause": _shown(cause, examples[group.newest_id]),
            "count": round(group.count),
            "is_estimate": group.is_estimate,
            "first_at": group.earliest,
            "last_at": group.latest,
            "example": examples[group.newest_id],
        }
        for part, (name, cause), group in found
        if group.newest_id in examples
    ]


def _shown(cause: str, example: Record) -> str:
    """A cause stored before `redact` named a value in it is shown as a reference to its example."""
    error = example["last_error"]
    if error is None or error.startswith(cause) or cause == example.get("reason"):
        return cause
    start = re.split("[:\n]", error[:100])[0]
    return f"{start} (like #{example['id']})"


def size(database: Database, most: int) -> int:
    """How many events and forwards wait for an operator, counting each kind up to `most`."""
    total = 0
    with database.connect() as connection:
        for table, statuses in ((events, HELD), (forwards, [ForwardStatus.DEAD] * 2)):
            # Ordered, and by a list, for the reason that `Selection.in_order` gives.
            held = select(table.c.status).where(table.c.status.in_(statuses)).order_by(table.c.status)
            total += len(connection.execute(held.limit(most)).all())
    return total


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


def preview(inbox: Inbox, verb: Verb, selection: Selection, most: int | None = None) -> Preview:
    database = inbox.database
    span, eligible = scan.span_of(database, selection), kinds.eligible(selection, verb)
    matching = selection.condition() & span.condition(selection)
    total = count(database, matching & eligible, most and most + 1, type(selection))
    sample: list[int] = []
    for ids, _ in scan.steps(database, selection, span, _SAMPLE, also=eligible) if total else ():
        sample += ids
        if len(sample) >= min(total, _SAMPLE):
            break
    shown = kinds.read(inbox, selection, sample[:_SAMPLE])
    if most and total > most:
        return Preview(most, True, 0, shown, span)
    return Preview(total, False, max(count(database, matching, of=type(selection)) - total, 0), shown, span)


def act(
    database: Database,
    verb: Verb,
    selection: Selection,
    within: scan.Span,
    operator: str,
    force: bool = False,
) -> tuple[int, scan.Span]:
    """Replays or discards the oldest matches, for a bounded time. Returns the count, and what is left."""
    done, deadline = 0, time.monotonic() + PATIENCE
    action = kinds.action(database, selection, verb, operator, force)
    eligible = kinds.eligible(selection, verb)
    rest = span = scan.span_of(database, selection, within)
    for ids, rest in scan.steps(database, selection, span, _STEP, oldest_first=True, also=eligible):
        done += action(ids) if ids else 0
        if not rest or time.monotonic() > deadline:
            break
        # Long enough for a writer that polls for SQLite's lock to get it.
        time.sleep(0.005)
    return done, rest
