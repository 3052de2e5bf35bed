"""How much a destination is sent: its concurrency cap, rate limit and breaker, kept for all workers at once.

What the limiter holds back stays in the outbox, where waiting uses up no attempts.
"""

import math
import time
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any

from msgspec import Struct
from sqlalchemy import Connection, bindparam, select
from sqlalchemy.dialects.postgresql import insert

from webhook_inbox.config.handlers import Forwarding, HandlerSettings
from webhook_inbox.storage import outbox
from webhook_inbox.storage.database import Database, lock_key
from webhook_inbox.storage.sql import NOW
from webhook_inbox.storage.tables import FORWARD_CHANNEL, Lane, destinations

# A claimed forward waits at most this long for its turn under the rate limit.
_PACED_SECONDS = 2
_LONGEST_HOLD = 3600
_SHORTEST_BACKOFF = 0.005
_LONGEST_BACKOFF = 0.25


class Health(Struct):
    """A destination's row in webhook_destinations, and the database's time when it was read."""

    now: datetime
    # Forwards in a row that the destination has failed.
    failures: int = 0
    # While the breaker is open, or after a 429.
    held_until: datetime | None = None
    # When the rate limit lets the next attempt start.
    next_slot: datetime | None = None

    def is_tripped(self, settings: Forwarding) -> bool:
        return self.failures >= settings.breaker_failures

    @property
    def is_held(self) -> bool:
        return self.held_until is not None and self.held_until > self.now


_STORED = ("failures", "held_until", "next_slot")
_HEALTH = select(NOW, *(destinations.c[name] for name in _STORED)).where(
    destinations.c.name == bindparam("name")
)
_INSERT = insert(destinations)
_SAVE = _INSERT.on_conflict_do_update(
    index_elements=["name"], set_={name: _INSERT.excluded[name] for name in _STORED}
)


def health(connection: Connection, name: str) -> Health:
    row = connection.execute(_HEALTH, {"name": name}).first()
    return Health(*row) if row else Health(connection.execute(select(NOW)).scalar_one())


def _save(connection: Connection, name: str, state: Health) -> None:
    connection.execute(_SAVE, {"name": name} | {column: getattr(state, column) for column in _STORED})


class Limiter:
    """Leases a destination's due forwards for the relay, as many as its limits allow."""

    def __init__(self, database: Database, settings: dict[str, HandlerSettings]) -> None:
        self._database = database
        self._settings = settings
        # By channel: when it last had nothing to lease, and how long to wait before asking again.
        self._backoffs: dict[str, tuple[float, float]] = {}

    def backoff(self, channel: str) -> float:
        """Seconds until the channel is worth asking again; negative if it is now."""
        since, seconds = self._backoffs.get(channel, (0, -math.inf))
        return since + seconds - time.monotonic()

    def lease(self, channel: str) -> Sequence[Any]:
        name = channel.removeprefix(FORWARD_CHANNEL)
        leased = _lease(self._database, name, self._settings.get(name))
        _, last = self._backoffs.pop(channel, (0, _SHORTEST_BACKOFF))
        if not leased:
            self._backoffs[channel] = time.monotonic(), min(last * 1.1, _LONGEST_BACKOFF)
        return leased


def _lease(database: Database, name: str, settings: HandlerSettings | None) -> Sequence[Any]:
    limits, timeout = settings or Forwarding(), settings.timeout if settings else 0
    with database.write_briefly() as connection:
        if not database.lock_resources(connection, {lock_key("limiter", name)}, 10):
            return []
        state = health(connection, name)
        if state.is_held:
            return []
        most = 1 if state.is_tripped(limits) else limits.concurrency
        if limits.rate_limit:
            most = min(most, math.ceil(limits.rate_limit * _PACED_SECONDS))
        room = most - outbox.in_flight(connection, Lane.FORWARD, FORWARD_CHANNEL + name, timeout + 60)
        return outbox.lease(connection, Lane.FORWARD, [FORWARD_CHANNEL + name], room) if room > 0 else []


def longest_wait(settings: Forwarding) -> float:
    return _PACED_SECONDS + 1 / settings.rate_limit if settings.rate_limit else 0


def reserve(
    database: Database, connection: Connection, name: str, settings: Forwarding, count: int
) -> list[float]:
    """Seconds until each of `count` attempts may start. Those that would wait too long are left out."""
    if not settings.rate_limit:
        return [0.0] * count
    database.wait_for_locks(connection, {lock_key("health", name)})
    state = health(connection, name)
    first = max((state.next_slot - state.now).total_seconds(), 0) if state.next_slot else 0
    waits = [
        wait
        for turn in range(count)
        if (wait := first + turn / settings.rate_limit) <= longest_wait(settings)
    ]
    state.next_slot = state.now + timedelta(seconds=first + len(waits) / settings.rate_limit)
    _save(connection, name, state)
    return waits


class HealthSignal(Struct):
    """What one attempt says about the destination."""

    is_up: bool
    # A forward that fails again and again may be at fault itself, so only its first failure counts.
    is_first_try: bool
    # From a 429's Retry-After.
    hold_seconds: float = 0


def record_outcomes(
    database: Database,
    connection: Connection,
    name: str,
    settings: Forwarding,
    signals: Sequence[HealthSignal],
) -> None:
    """Updates the breaker, and holds the destination back if it is open or a 429 asked for that."""
    if all(signal.is_up for signal in signals) and not health(connection, name).failures:
        return
    database.wait_for_locks(connection, {lock_key("health", name)})
    state = health(connection, name)
    for signal in signals:
        state.failures = 0 if signal.is_up else state.failures + signal.is_first_try
    hold = min(max(signal.hold_seconds for signal in signals), _LONGEST_HOLD)
    if state.is_tripped(settings):
        hold = max(hold, settings.breaker_seconds)
    if hold:
        state.held_until = max(state.now + timedelta(seconds=hold), state.held_until or state.now)
    _save(connection, name, state)
