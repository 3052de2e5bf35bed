"""What a handler is given."""

import math
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NoReturn


class Decision(BaseException):
    """A handler's `retry` or `give_up`. Not an Exception, so that `except Exception` doesn't catch it."""


class RetryLater(Decision):
    def __init__(self, reason: str, after: float | None) -> None:
        super().__init__(reason)
        self.after = after


class GiveUp(Decision):
    pass


@dataclass(frozen=True, slots=True)
class Event:
    source: str
    id: str
    type: str
    resource_id: str | None
    occurred_at: datetime | None
    received_at: datetime
    # Integers of any size, and Decimal for numbers with a fraction. For a batch, this event's item.
    payload: Any = field(repr=False)
    # The request's whole body, as it arrived.
    raw: bytes = field(repr=False)
    headers: dict[str, str] = field(repr=False)
    # 1 on the first try.
    attempt: int
    lifecycle: str | None = None
    # applied, unchanged or stale; None without a lifecycle.
    outcome: str | None = None
    # Only the event IDs told this event from the resource's greatest, so either may be the newer.
    ambiguous: bool = False
    previous_state: str | None = None
    # The resource's, after this event.
    state: str | None = None

    def retry(self, reason: str = "the handler asked for a retry", *, after: float | None = None) -> NoReturn:
        """Rolls the event back and tries it again, `after` seconds from now or on the usual schedule."""
        raise RetryLater(str(reason), None if after is None or math.isnan(after) else float(after))

    def give_up(self, reason: str = "the handler gave up") -> NoReturn:
        """Rolls the event back and marks it dead at once."""
        raise GiveUp(str(reason))
