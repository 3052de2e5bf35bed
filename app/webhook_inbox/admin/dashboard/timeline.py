"""A resource's history, laid out to be drawn, with the reason for each event's outcome in words."""

from dataclasses import dataclass

from webhook_inbox.operations.events import Record
from webhook_inbox.ranks.lifecycle import Lifecycle

# The chart has room for so many events.
MOST_PLOTTED = 24

_WON = {
    "tier": "{state} ranks above {other}.",
    "time": "Same tier as {other}, and it happened later.",
    "sequence": "Same tier as {other}, with a higher sequence number.",
    "position": "Same tier and moment as {other}, and listed after it.",
    "id": "It tied with {other} in all but its ID, which is greater.",
}
_LOST = {
    "tier": "{state} ranks below {other}, which was here first.",
    "time": "Same tier as {other}, but it happened earlier.",
    "sequence": "Same tier as {other}, with a lower sequence number.",
    "position": "Same tier and moment as {other}, and listed before it.",
    "id": "It tied with {other} in all but its ID, which is lesser.",
}


def why(event: Record) -> str:
    if event["outcome"] == "unchanged":
        return f"The newest so far, but already {event['state']}."
    if event["previous_state"] is None:
        return "The first event sets the state."
    reasons = _LOST if event["outcome"] == "stale" else _WON
    return reasons.get(event["decided_by"], "").format(state=event["state"], other=event["previous_state"])


@dataclass
class Point:
    event: Record
    # Its place in the order of arrival, from 1.
    number: int
    # In hundredths of the width: where it stands, and where the next one does.
    x: float
    next_x: float
    # The rows of its own state, and of the resource's before and after it.
    row: int
    row_before: int | None
    row_after: int


class Timeline:
    """The events of one lifecycle and attempt, which are ranked against each other."""

    def __init__(self, head: Record, lifecycle: Lifecycle, history: list[Record]) -> None:
        self.head = head
        self._lifecycle = lifecycle
        key = head["lifecycle"], head["attempt"] or ""
        self.arrivals = [event for event in history if (event["lifecycle"], event["resource_attempt"]) == key]
        self.true_order = sorted(enumerate(self.arrivals, 1), key=lambda pair: pair[1]["rank"])
        self.seen = {lifecycle.state_named(event["state"]) for event in self.arrivals}
        # From the top: each tier's number and states.
        self.tiers = [(number, tier[::-1]) for number, tier in enumerate(lifecycle.tiers, 1)][::-1]
        self.rows = [state for _, states in self.tiers for state in states]
        self.points = self._plot()

    def _plot(self) -> list[Point]:
        shown = list(enumerate(self.arrivals, 1))[-MOST_PLOTTED:]
        points = []
        for index, (number, event) in enumerate(shown):
            row, before = self._row(event["state"]), self._row(event["previous_state"])
            # A state that was edited out of the table has no row.
            if row is not None:
                after = before if event["outcome"] == "stale" and before is not None else row
                x, next_x = (round(min(100 * (index + step) / len(shown), 100), 2) for step in (0.5, 1.5))
                points.append(Point(event, number, x, next_x, row, before, after))
        return points

    def _row(self, state: str | None) -> int | None:
        named = state and self._lifecycle.state_named(state)
        return self.rows.index(named) if named else None


def timelines(resource: Record, lifecycles: dict[str, Lifecycle]) -> list[Timeline]:
    return [
        Timeline(head, lifecycles[head["lifecycle"]], resource["history"])
        for head in resource["ranked"]
        if head["lifecycle"] in lifecycles
    ]
