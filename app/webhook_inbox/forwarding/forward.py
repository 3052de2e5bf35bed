"""A forward, its event's body, and how an attempt at it ended."""

from datetime import datetime
from typing import Any

from msgspec import Struct


class Forward(Struct, eq=False):
    """A row of webhook_forwards, with the columns of its event that a destination is given."""

    id: int
    event: int
    destination: str
    chain: str
    outcome: str | None
    previous_state: str | None
    state: str | None
    superseded: bool
    first_names: str | None
    source: str
    event_id: str
    event_type: str
    resource_id: str | None
    lifecycle: str | None
    decided_by: str | None
    occurred_at: datetime | None
    ranked_at: datetime | None
    received_at: datetime
    delivery_id: int
    position: int | None


class Original(Struct):
    """The provider's request."""

    body: bytes
    headers: dict[str, str]
    payloads: list[Any]


class AttemptResult(Struct):
    """How one request, or one call of a function, ended."""

    # The HTTP status.
    status: int | None = None
    # The start of the reply, or the function's traceback.
    reply: str | None = None
    # None on success.
    error: str | None = None
    # Logged in place of an `error` that may quote the payload.
    error_type: str | None = None
    seconds: float = 0
    # Whether the service is down or overloaded, and not just refusing this forward. None: it wasn't asked.
    is_outage: bool | None = False
    # A reply's Retry-After, which can only postpone the next attempt.
    retry_after: float | None = None
    # A function's `event.retry(after=)`, which replaces the usual schedule.
    retry_in: float | None = None
    # The forward is dead at once, whatever attempts are left.
    is_final: bool = False
