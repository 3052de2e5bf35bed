"""The total order over a resource's events. Its maximum can't depend on arrival order."""

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Literal

from msgspec import Struct

from webhook_inbox.ranks.lifecycle import Lifecycle, RankKey

Outcome = Literal["applied", "unchanged", "stale"]

_EARLIEST = datetime.min.replace(tzinfo=UTC)
_LOWEST_SEQUENCE = -(2**63)
# A state that was edited out of the table yields to any state still in it.
_UNRANKED = (-1, 0)


class Comparison(Struct, frozen=True):
    outcome: Outcome
    # What told the event from the greatest before it: tier, sequence, time, position or id.
    decided_by: str | None


def sort_key(lifecycle: Lifecycle, rank_key: RankKey) -> tuple[int, int | datetime, int, str]:
    tier, position = lifecycle.places.get(lifecycle.state_named(rank_key.state) or "", _UNRANKED)
    if lifecycle.sequence:
        return (
            tier,
            _LOWEST_SEQUENCE if rank_key.sequence is None else rank_key.sequence,
            position,
            rank_key.event_id,
        )
    return tier, rank_key.occurred_at or _EARLIEST, position, rank_key.event_id


def greatest(lifecycle: Lifecycle, rank_keys: Iterable[RankKey]) -> RankKey | None:
    return max(rank_keys, key=lambda rank_key: sort_key(lifecycle, rank_key), default=None)


def compare(lifecycle: Lifecycle, rank_key: RankKey, head: RankKey | None) -> Comparison:
    """How an event stands against `head`, the greatest of its resource's other events."""
    if head is None:
        return Comparison("applied", None)
    ours, theirs = sort_key(lifecycle, rank_key), sort_key(lifecycle, head)
    criteria = ("tier", "sequence" if lifecycle.sequence else "time", "position", "id")
    decided_by = next((name for name, a, b in zip(criteria, ours, theirs, strict=True) if a != b), None)
    if ours < theirs:
        return Comparison("stale", decided_by)
    return Comparison(
        "unchanged" if rank_key.state == lifecycle.state_named(head.state) else "applied", decided_by
    )
