"""The two short transactions around a request: claiming forwards, and recording how they ended."""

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
from webhook_inbox.forwarding.destination import Forward
from webhook_inbox.forwarding.request import SendResult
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

# How late after its turn a request may start, and how long after its timeout the claim still holds.
# Past that another worker may have it, and a straggler could overtake the next in its chain.
_START_SECONDS = 3
_RECORD_SECONDS = 3


class ClaimedForward(Struct, eq=False):
    """A claimed forward."""

    forward: Forward
    token: int
    failures: int
    # By the monotonic clock.
    start_at: float
    start_by: float
    # The provider's; None once pruned. A large body is fetched when its turn comes.
    headers: dict[str, str] | None
    small_body: bytes | None
    # None if no request was made, which costs no attempt.
    result: SendResult | None = None
    # No request can be made of it, so the destination is not to blame.
    is_unsendable: bool = False
    retry_in: float | None = None

    @property
    def status(self) -> ForwardStatus:
        if self.result and self.result.error is None:
            return ForwardStatus.DELIVERED
        return ForwardStatus.DEAD if self.retry_in is None else ForwardStatus.FAILED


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
    token, began, limits = secrets.randbits(63), time.monotonic(), settings or Forwarding()
    seconds = (
        limiter.longest_wait(limits)
        + _START_SECONDS
        + (settings.timeout if settings else 0)
        + _RECORD_SECONDS
    )
    with database.write_briefly() as connection:
        failures = {row.event: row.failures for row in outbox.claim(connection, ids, token, name, seconds)}
        found = connection.execute(_FORWARDS, {"events": integers(list(failures)), "to": name}).all()
        waits = limiter.reserve(database, connection, name, limits, len(found))
        if left := [row.event for row in found[len(waits) :]]:
            outbox.hand_back(connection, left, token, Lane.FORWARD, 1, name)
        reserved_at = time.monotonic()
    batch = []
    for (*columns, headers, body), wait in zip(found, waits, strict=False):
        forward = Forward(*columns)
        headers = headers and msgspec.json.decode(headers)
        batch.append(
            ClaimedForward(
                forward,
                token,
                failures[forward.event],
                reserved_at + wait,
                began + wait + _START_SECONDS,
                headers,
                body,
            )
        )
    return batch


_CHANGES = json_rows(forwards.c.id, forwards.c.status, forwards.c.last_error)
_MARK = (
    update(forwards)
    .where(forwards.c.id == _CHANGES.c.id)
    .values(
        status=_CHANGES.c.status,
        last_error=_CHANGES.c.last_error,
        finished_at=case((_CHANGES.c.status != ForwardStatus.FAILED.value, NOW)),
    )
)
_ADD_ATTEMPTS = insert_json_rows(*(column for column in forward_attempts.c if column.name != "at"), at=NOW)


def record(
    database: Database, name: str, settings: Forwarding, retry: Retry, batch: Sequence[ClaimedForward]
) -> None:
    by_token = defaultdict(list)
    for claimed in batch:
        by_token[claimed.token].append(claimed)
        if (
            claimed.result
            and claimed.result.error
            and (delay := retry.delay(claimed.failures + 1)) is not None
        ):
            claimed.retry_in = max(
                delay, retry.delay(claimed.failures + 1, claimed.result.retry_after or 0) or 0
            )
    with database.write_briefly() as connection:
        chains.lock(database, connection, [(name, claimed.forward.chain) for claimed in batch])
        tried = [
            claimed
            for token, group in by_token.items()
            for claimed in _release(connection, name, token, group)
        ]
        if tried:
            connection.execute(
                _ADD_ATTEMPTS, rows([_attempt_row(claimed, result) for claimed, result in tried])
            )
            changes = [
                {"id": t.forward.id, "status": t.status, "last_error": result.error} for t, result in tried
            ]
            connection.execute(_MARK, rows(changes))
            chains.advance(connection, [(name, claimed.forward.chain) for claimed, _ in tried])
        if signals := [_signal(claimed, result) for claimed, result in tried if not claimed.is_unsendable]:
            limiter.record_outcomes(database, connection, name, settings, signals)
    database.wake_relay()
    _report(name, tried)


def _release(
    connection: Connection, name: str, token: int, batch: list[ClaimedForward]
) -> list[tuple[ClaimedForward, SendResult]]:
    """Settles the outbox rows that are still under this claim. Returns those of them that were tried."""
    ours = outbox.lock(connection, [claimed.forward.event for claimed in batch], token, name)
    tried = [
        (claimed, claimed.result) for claimed in batch if claimed.result and claimed.forward.event in ours
    ]
    if untried := [claimed.forward.event for claimed in batch if claimed.result is None]:
        outbox.hand_back(connection, untried, token, Lane.FORWARD, 0, name)
    if finished := [claimed.forward.event for claimed, _ in tried if claimed.retry_in is None]:
        outbox.finish(connection, finished, token, name)
    retries = [
        {
            "event": t.forward.event,
            "destination": name,
            "lane": Lane.FORWARD,
            "failures": t.failures + 1,
            "delay": t.retry_in,
        }
        for t, _ in tried
        if t.retry_in is not None
    ]
    if retries:
        outbox.retry(connection, retries, token)
    return tried


def _signal(claimed: ClaimedForward, result: SendResult) -> limiter.HealthSignal:
    hold_seconds = (result.retry_after or 0) if result.status == 429 else 0
    return limiter.HealthSignal(not result.is_outage, not claimed.failures, hold_seconds)


def _attempt_row(claimed: ClaimedForward, result: SendResult) -> dict[str, Any]:
    return {
        "event": claimed.forward.event,
        "destination": claimed.forward.destination,
        "result": claimed.status,
        "status_code": result.status,
        "reply": result.excerpt,
        "error": result.error,
        "duration_ms": round(result.seconds * 1000, 3),
    }


def _report(name: str, tried: Sequence[tuple[ClaimedForward, SendResult]]) -> None:
    lines = []
    for claimed, result in tried:
        forward = claimed.forward
        # The destination stands where other counts have the source.
        counters.count("forwards", name, claimed.status)
        counters.observe("forward_seconds", result.seconds)
        lines.append(
            {
                "source": forward.source,
                "event_id": forward.event_id,
                "event_type": forward.event_type,
                "resource_id": forward.resource_id,
                "destination": name,
                "result": claimed.status,
                "status": result.status,
                "error": result.error,
                "attempt": claimed.failures + 1,
                "duration_ms": round(result.seconds * 1000, 2),
            }
        )
    log_each("forward", lines)
