"""The total order over a resource's events. Its maximum can't depend on arrival order."""

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Literal

from msgspec import Struct

from app.ranks.lifecycle import Lifecycle, Mark

Outcome = Literal["applied", "unchanged", "stale"]

_EARLIEST = datetime.min.replace(tzinfo=UTC)
_LOWEST_SEQUENCE = -(2**63)
# A state that was edited out of the table yields to any state still in it.
_UNRANKED = (-1, 0)


class Verdict(Struct, frozen=True):
    outcome: Outcome
    # What told the event from the greatest before it: tier, sequence, time, position or id.
    decided_by: str | None


def sort_key(lifecycle: Lifecycle, mark: Mark) -> tuple[int, int | datetime, int, str]:
    tier, position = lifecycle.places.get(lifecycle.state_named(mark.state) or "", _UNRANKED)
    if lifecycle.sequence:
        return tier, _LOWEST_SEQUENCE if mark.sequence is None else mark.sequence, position, mark.event_id
    return tier, mark.occurred_at or _EARLIEST, position, mark.event_id


def greatest(lifecycle: Lifecycle, marks: Iterable[Mark]) -> Mark | None:
    return max(marks, key=lambda mark: sort_key(lifecycle, mark), default=None)


def judge(lifecycle: Lifecycle, mark: Mark, head: Mark | None) -> Verdict:
    """How an event stands against `head`, the greatest of its resource's other events."""
    if head is None:
        return Verdict("applied", None)
    ours, theirs = sort_key(lifecycle, mark), sort_key(lifecycle, head)
    criteria = ("tier", "sequence" if lifecycle.sequence else "time", "position", "id")
    decided_by = next((name for name, a, b in zip(criteria, ours, theirs, strict=True) if a != b), None)
    if ours < theirs:
        return Verdict("stale", decided_by)
    return Verdict("unchanged" if mark.state == lifecycle.state_named(head.state) else "applied", decided_by)
