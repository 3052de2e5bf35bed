"""The two short transactions around an attempt: claiming forwards, and recording how they ended."""

import secrets
import time
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec import Struct
from sqlalchemy import Connection, Text, bindparam, case, select, update

from webhook_inbox.config.handlers import Forwarding, HandlerSettings
from webhook_inbox.config.tuning import Retry
from webhook_inbox.forwarding import chains, limiter
from webhook_inbox.forwarding.forward import AttemptResult, Forward
from webhook_inbox.storage import outbox
from webhook_inbox.storage.database import Database
from webhook_inbox.storage.sql import NOW, in_ids, insert_json_rows, integers, json_rows, rows
from webhook_inbox.storage.tables import (
    SMALL_BODY,
    ForwardStatus,
    Lane,
    deliveries,
    events,
    forward_attempts,
    forwards,
)
from webhook_inbox.telemetry import counters
from webhook_inbox.telemetry.log import log_each

# How late after its turn an attempt may start, and how long after its timeout the claim still holds.
# Past that another worker may have the forward, and a late attempt could overtake the next in its chain.
_START_SECONDS = 3
_RECORD_SECONDS = 3


class ClaimedForward(Struct, eq=False):
    """A forward that this worker has claimed, and the earliest and latest times to start its attempt."""

    forward: Forward
    token: int
    failures: int
    crashes: int
    # By the monotonic clock.
    start_at: float
    start_by: float
    # The provider's headers; None once pruned. A large body is fetched when its turn comes.
    headers: dict[str, str] | None
    small_body: bytes | None


class Attempt(Struct):
    claimed: ClaimedForward
    result: AttemptResult
    # Seconds until the next attempt, if there is to be one.
    delay: float | None

    @property
    def forward(self) -> Forward:
        return self.claimed.forward

    @property
    def status(self) -> ForwardStatus:
        if self.result.error is None:
            return ForwardStatus.DELIVERED
        return ForwardStatus.DEAD if self.delay is None else ForwardStatus.FAILED


_FORWARDS = (
    select(
        *((forwards if name in forwards.c else events).c[name] for name in Forward.__struct_fields__),
        deliveries.c.headers,
        SMALL_BODY,
    )
    .join_from(forwards, events, events.c.id == forwards.c.event)
    .outerjoin(deliveries, deliveries.c.id == events.c.delivery_id)
    .where(
        in_ids(forwards.c.event, bindparam("events", type_=Text)), forwards.c.destination == bindparam("to")
    )
    .order_by(forwards.c.id)
)


def claim(
    database: Database, name: str, settings: HandlerSettings | None, ids: Sequence[int]
) -> list[ClaimedForward]:
    """`settings` is None for a destination that isn't in this worker's inbox.toml."""
    token, began, limits = secrets.randbits(63), time.monotonic(), settings or Forwarding()
    timeout = settings.timeout if settings else 0
    seconds = limiter.longest_wait(limits) + _START_SECONDS + timeout + _RECORD_SECONDS
    with database.write_briefly() as connection:
        taken = outbox.claim(connection, ids, token, name, seconds, database.generation)
        claims = {row.event: row for row in taken}
        found = connection.execute(_FORWARDS, {"events": integers(list(claims)), "to": name}).all()
        waits = limiter.reserve(database, connection, name, limits, len(found))
        if over_limit := [row.event for row in found[len(waits) :]]:
            outbox.hand_back(connection, over_limit, token, Lane.FORWARD, 1, name)
        reserved_at = time.monotonic()
    claimed = []
    for (*columns, headers, body), wait in zip(found, waits, strict=False):
        forward = Forward(*columns)
        claimed.append(
            ClaimedForward(
                forward,
                token,
                claims[forward.event].failures,
                claims[forward.event].crashes,
                start_at=reserved_at + wait,
                start_by=began + wait + _START_SECONDS,
                headers=headers and msgspec.json.decode(headers),
                small_body=body,
            )
        )
    return claimed


_CHANGES = json_rows(forwards.c.id, forwards.c.status, forwards.c.last_error)
_SET_STATUS = (
    update(forwards)
    .where(forwards.c.id == _CHANGES.c.id)
    .values(
        status=_CHANGES.c.status,
        last_error=_CHANGES.c.last_error,
        finished_at=case((_CHANGES.c.status != ForwardStatus.FAILED.value, NOW)),
    )
)
ADD_ATTEMPTS = insert_json_rows(*(column for column in forward_attempts.c if column.name != "at"), at=NOW)


def record(
    database: Database,
    name: str,
    settings: Forwarding,
    retry: Retry,
    results: dict[ClaimedForward, AttemptResult | None],
) -> None:
    """A forward without a result was never started. It is handed back, which costs no attempt."""
    by_token: defaultdict[int, dict[ClaimedForward, AttemptResult | None]] = defaultdict(dict)
    for claimed, result in results.items():
        by_token[claimed.token][claimed] = result
    with database.write_briefly() as connection:
        chains.lock(database, connection, [(name, claimed.forward.chain) for claimed in results])
        attempts = [
            attempt
            for token, group in by_token.items()
            for attempt in _release(connection, name, retry, token, group)
        ]
        if attempts:
            connection.execute(ADD_ATTEMPTS, rows([_attempt_row(each) for each in attempts]))
            connection.execute(_SET_STATUS, rows([_status_row(each) for each in attempts]))
            chains.advance(connection, [(name, each.forward.chain) for each in attempts])
        if signals := [_signal(each) for each in attempts if each.result.is_outage is not None]:
            limiter.record_outcomes(database, connection, name, settings, signals)
    database.wake_relay()
    _report(name, attempts)


def _release(
    connection: Connection,
    name: str,
    retry: Retry,
    token: int,
    results: dict[ClaimedForward, AttemptResult | None],
) -> list[Attempt]:
    """Finishes or reschedules the outbox rows that are still under this claim, and returns their attempts."""
    ours = outbox.lock(connection, [claimed.forward.event for claimed in results], token, name)
    attempts = [
        Attempt(claimed, result, _delay(retry, claimed.failures + 1, result))
        for claimed, result in results.items()
        if result and claimed.forward.event in ours
    ]
    if unstarted := [claimed.forward.event for claimed, result in results.items() if result is None]:
        outbox.hand_back(connection, unstarted, token, Lane.FORWARD, 0, name)
    if finished := [each.forward.event for each in attempts if each.delay is None]:
        outbox.finish(connection, finished, token, name)
    if retries := [_retry_row(each) for each in attempts if each.delay is not None]:
        outbox.retry(connection, retries, token)
    return attempts


def _delay(retry: Retry, failures: int, result: AttemptResult) -> float | None:
    if result.error is None or result.is_final or (delay := retry.delay(failures, result.retry_in)) is None:
        return None
    return retry.delay(failures, max(delay, result.retry_after or 0))


def _signal(attempt: Attempt) -> limiter.HealthSignal:
    result = attempt.result
    hold_seconds = (result.retry_after or 0) if result.status == 429 else 0
    return limiter.HealthSignal(not result.is_outage, not attempt.claimed.failures, hold_seconds)


def _retry_row(attempt: Attempt) -> dict[str, Any]:
    return {
        "event": attempt.forward.event,
        "destination": attempt.forward.destination,
        "lane": Lane.FORWARD,
        "failures": attempt.claimed.failures + 1,
        "delay": attempt.delay,
    }


def _status_row(attempt: Attempt) -> dict[str, Any]:
    return {"id": attempt.forward.id, "status": attempt.status, "last_error": attempt.result.error}


def _attempt_row(attempt: Attempt) -> dict[str, Any]:
    return {
        "event": attempt.forward.event,
        "destination": attempt.forward.destination,
        "result": attempt.status,
        "status_code": attempt.result.status,
        "reply": attempt.result.reply,
        "error": attempt.result.error,
        "duration_ms": round(attempt.result.seconds * 1000, 3),
    }


def _report(name: str, attempts: Sequence[Attempt]) -> None:
    lines = []
    for attempt in attempts:
        forward, result = attempt.forward, attempt.result
        # The counter's `source` column holds the destination's name.
        counters.count("forwards", name, attempt.status)
        counters.observe("forward_seconds", result.seconds)
        lines.append(
            {
                "source": forward.source,
                "event_id": forward.event_id,
                "event_type": forward.event_type,
                "resource_id": forward.resource_id,
                "destination": name,
                "result": attempt.status,
                "status": result.status,
                "error": result.error_type or result.error,
                "attempt": attempt.claimed.failures + 1,
                "duration_ms": round(result.seconds * 1000, 2),
            }
        )
    log_each("forward", lines)
