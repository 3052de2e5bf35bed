"""The two short transactions around a request: claiming forwards, and recording how they ended."""

import secrets
import time
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec import Struct
from sqlalchemy import Connection, Text, bindparam, case, select, update

from app.config.handlers import Forwarding, HandlerSettings
from app.config.tuning import Retry
from app.forward import chains, gate
from app.forward.destination import Parcel
from app.forward.request import Answer
from app.storage import outbox
from app.storage.database import Database
from app.storage.sql import NOW, among, given, insert_given, integers, rows
from app.storage.tables import SMALL_BODY, ForwardStatus, Lane, deliveries, events, forward_attempts, forwards
from app.telemetry import tally
from app.telemetry.log import log_each

# How late after its turn a request may start, and how long after its timeout the claim still holds.
# Past that another worker may have it, and a straggler could overtake the next in its chain.
_START_SECONDS = 3
_RECORD_SECONDS = 3


class Trip(Struct, eq=False):
    """A claimed forward."""

    parcel: Parcel
    token: int
    failures: int
    # By the monotonic clock.
    start_at: float
    start_by: float
    # The provider's; None once pruned. A large body is fetched when its turn comes.
    headers: dict[str, str] | None
    small_body: bytes | None
    # None if no request was made, which costs no attempt.
    answer: Answer | None = None
    # No request can be made of it, so the destination is not to blame.
    is_unsendable: bool = False
    retry_in: float | None = None

    @property
    def status(self) -> ForwardStatus:
        if self.answer and self.answer.error is None:
            return ForwardStatus.DELIVERED
        return ForwardStatus.DEAD if self.retry_in is None else ForwardStatus.FAILED


_PARCELS = (
    select(
        *((forwards if name in forwards.c else events).c[name] for name in Parcel.__struct_fields__),
        deliveries.c.headers,
        SMALL_BODY,
    )
    .join_from(forwards, events, events.c.id == forwards.c.event)
    .outerjoin(deliveries, deliveries.c.id == events.c.delivery_id)
    .where(
        among(forwards.c.event, bindparam("events", type_=Text)), forwards.c.destination == bindparam("to")
    )
    .order_by(forwards.c.id)
)


def claim(database: Database, name: str, settings: HandlerSettings | None, ids: Sequence[int]) -> list[Trip]:
    token, began, limits = secrets.randbits(63), time.monotonic(), settings or Forwarding()
    seconds = (
        gate.longest_wait(limits) + _START_SECONDS + (settings.timeout if settings else 0) + _RECORD_SECONDS
    )
    with database.write_briefly() as connection:
        failures = {row.event: row.failures for row in outbox.claim(connection, ids, token, name, seconds)}
        found = connection.execute(_PARCELS, {"events": integers(list(failures)), "to": name}).all()
        waits = gate.reserve(database, connection, name, limits, len(found))
        if left := [row.event for row in found[len(waits) :]]:
            outbox.hand_back(connection, left, token, Lane.FORWARD, 1, name)
        reserved_at = time.monotonic()
    trips = []
    for (*columns, headers, body), wait in zip(found, waits, strict=False):
        parcel = Parcel(*columns)
        headers = headers and msgspec.json.decode(headers)
        trips.append(
            Trip(
                parcel,
                token,
                failures[parcel.event],
                reserved_at + wait,
                began + wait + _START_SECONDS,
                headers,
                body,
            )
        )
    return trips


_CHANGES = given(forwards.c.id, forwards.c.status, forwards.c.last_error)
_MARK = (
    update(forwards)
    .where(forwards.c.id == _CHANGES.c.id)
    .values(
        status=_CHANGES.c.status,
        last_error=_CHANGES.c.last_error,
        finished_at=case((_CHANGES.c.status != ForwardStatus.FAILED.value, NOW)),
    )
)
_ADD_ATTEMPTS = insert_given(*(column for column in forward_attempts.c if column.name != "at"), at=NOW)


def record(database: Database, name: str, settings: Forwarding, retry: Retry, trips: Sequence[Trip]) -> None:
    by_token = defaultdict(list)
    for trip in trips:
        by_token[trip.token].append(trip)
        if trip.answer and trip.answer.error and (delay := retry.delay(trip.failures + 1)) is not None:
            trip.retry_in = max(delay, retry.delay(trip.failures + 1, trip.answer.retry_after or 0) or 0)
    with database.write_briefly() as connection:
        chains.lock(database, connection, [(name, trip.parcel.chain) for trip in trips])
        tried = [
            trip for token, group in by_token.items() for trip in _release(connection, name, token, group)
        ]
        if tried:
            connection.execute(_ADD_ATTEMPTS, rows([_attempt_row(trip, answer) for trip, answer in tried]))
            changes = [
                {"id": t.parcel.id, "status": t.status, "last_error": answer.error} for t, answer in tried
            ]
            connection.execute(_MARK, rows(changes))
            chains.advance(connection, [(name, trip.parcel.chain) for trip, _ in tried])
        if verdicts := [_verdict(trip, answer) for trip, answer in tried if not trip.is_unsendable]:
            gate.learn(database, connection, name, settings, verdicts)
    database.wake_relay()
    _report(name, tried)


def _release(connection: Connection, name: str, token: int, trips: list[Trip]) -> list[tuple[Trip, Answer]]:
    """Settles the outbox rows that are still under this claim. Returns those of them that were tried."""
    ours = outbox.lock(connection, [trip.parcel.event for trip in trips], token, name)
    tried = [(trip, trip.answer) for trip in trips if trip.answer and trip.parcel.event in ours]
    if untried := [trip.parcel.event for trip in trips if trip.answer is None]:
        outbox.hand_back(connection, untried, token, Lane.FORWARD, 0, name)
    if finished := [trip.parcel.event for trip, _ in tried if trip.retry_in is None]:
        outbox.finish(connection, finished, token, name)
    retries = [
        {
            "event": t.parcel.event,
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


def _verdict(trip: Trip, answer: Answer) -> gate.Verdict:
    hold_seconds = (answer.retry_after or 0) if answer.status == 429 else 0
    return gate.Verdict(not answer.is_outage, not trip.failures, hold_seconds)


def _attempt_row(trip: Trip, answer: Answer) -> dict[str, Any]:
    return {
        "event": trip.parcel.event,
        "destination": trip.parcel.destination,
        "result": trip.status,
        "status_code": answer.status,
        "reply": answer.excerpt,
        "error": answer.error,
        "duration_ms": round(answer.seconds * 1000, 3),
    }


def _report(name: str, tried: Sequence[tuple[Trip, Answer]]) -> None:
    lines = []
    for trip, answer in tried:
        parcel = trip.parcel
        # The destination stands where other counts have the source.
        tally.count("forwards", name, trip.status)
        tally.observe("forward_seconds", answer.seconds)
        lines.append(
            {
                "source": parcel.source,
                "event_id": parcel.event_id,
                "event_type": parcel.event_type,
                "resource_id": parcel.resource_id,
                "destination": name,
                "result": trip.status,
                "status": answer.status,
                "error": answer.error,
                "attempt": trip.failures + 1,
                "duration_ms": round(answer.seconds * 1000, 2),
            }
        )
    log_each("forward", lines)
