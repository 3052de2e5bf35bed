"""How each event of a transaction ended: written to its row, its attempts and the outbox, then reported."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from msgspec import Struct, field
from sqlalchemy import Connection, update
from sqlalchemy.exc import SQLAlchemyError

from webhook_inbox.config.tuning import Retry
from webhook_inbox.forwarding.forward import Original
from webhook_inbox.storage import outbox
from webhook_inbox.storage.database import Busy, Database
from webhook_inbox.storage.sql import NOW, Writes, insert_json_rows, json_rows, rows
from webhook_inbox.storage.tables import Lane, Reason, Status, attempts, events
from webhook_inbox.telemetry import counters
from webhook_inbox.telemetry.log import log, log_each
from webhook_inbox.text.scrubbing import Scrubber
from webhook_inbox.worker.calls import Callbacks, Failure
from webhook_inbox.worker.event import GiveUp, RetryLater
from webhook_inbox.worker.failures import describe_failure, scrubber_for, summarize
from webhook_inbox.worker.jobs import Job
from webhook_inbox.worker.ranking import RankResult

_SLOW_SECONDS = 0.05


class Result(Struct):
    job: Job
    status: Status
    rank: RankResult | None = None
    # The handlers that ran, or the one that failed.
    handlers: Sequence[str] = ()
    passed_over: Sequence[str] = ()
    seconds: float = 0
    reason: Reason | None = None
    error: str | None = None
    # The error's class alone. Its text may quote the payload, so only this is logged.
    error_type: str | None = None
    traceback: str | None = None
    retry_in: float | None = None
    callbacks: Callbacks = field(default_factory=list)

    @property
    def is_done(self) -> bool:
        return self.status in (Status.PROCESSED, Status.IGNORED)

    @property
    def is_rolled_back(self) -> bool:
        """Whether a handler failed."""
        return bool(self.handlers) and not self.is_done

    @property
    def is_slow(self) -> bool:
        return self.seconds > _SLOW_SECONDS


def quarantined(job: Job, reason: Reason, explanation: str) -> Result:
    return Result(job, Status.QUARANTINED, reason=reason, error=summarize(explanation, _scrubber(job)))


def failed(job: Job, retry: Retry, error: BaseException, handler: str | None = None) -> Result:
    asked = error.after if isinstance(error, RetryLater) else None
    delay = None if isinstance(error, GiveUp) else retry.delay(job.failures + 1, asked)
    summary, traceback = describe_failure(error, _scrubber(job))
    return Result(
        job,
        Status.DEAD if delay is None else Status.FAILED,
        handlers=[handler] if handler else (),
        error=summary,
        error_type=type(error).__name__,
        traceback=traceback,
        retry_in=delay,
    )


def _scrubber(job: Job) -> Scrubber:
    if job.source is None or job.body is None or job.body.payloads is None:
        return Scrubber(job.secrets)
    original = Original(job.body.raw, job.body.headers, job.body.payloads)
    return scrubber_for(job.source, original, job.event.position, job.secrets)


def _update_events(*names: str) -> Any:
    changes = json_rows(events.c.id, *(events.c[name] for name in names))
    return update(events).where(events.c.id == changes.c.id).values({name: changes.c[name] for name in names})


_STATUS = ("status", "reason", "last_error")
_RANK = ("resource_id", "sent_resource_id", "lifecycle", "resource_attempt", "state", "sequence", "ranked_at")
_MARK_UNDONE = _update_events(*_STATUS)
_MARK_DONE = _update_events(
    *_STATUS, *_RANK, "outcome", "previous_state", "decided_by", "handled", "passed_over"
).values(processed_at=NOW)
_ADD_ATTEMPTS = insert_json_rows(*(column for column in attempts.c if column.name != "at"), at=NOW)


def write(connection: Connection | Writes, results: Sequence[Result], token: int) -> None:
    if finished := [result.job.event.id for result in results if result.retry_in is None]:
        outbox.finish(connection, finished, token)
    if retries := [_retry_row(result) for result in results if result.retry_in is not None]:
        outbox.retry(connection, retries, token)
    connection.execute(_ADD_ATTEMPTS, rows([_attempt_row(result) for result in results]))
    if undone := [_status_row(result) for result in results if not result.is_done]:
        connection.execute(_MARK_UNDONE, rows(undone))
    if done := [_done_row(result) for result in results if result.is_done]:
        connection.execute(_MARK_DONE, rows(done))


def note_crashes(connection: Connection, crashed: Sequence[int]) -> None:
    error = "its worker died, or lost the database, while running it"
    connection.execute(
        _ADD_ATTEMPTS, rows([{"event": each, "result": "interrupted", "error": error} for each in crashed])
    )


def note_failed_callback(database: Database, job: Job, failure: Failure) -> None:
    """The event stays done, so this only shows an operator what went wrong after its commit."""
    event, handler = job.event, failure.handler.name
    cause = f"an on_commit callback of {handler} raised {type(failure.error).__name__}"
    log("error", role="worker", source=event.source, event_id=event.event_id, error=cause)
    summary, traceback = describe_failure(failure.error, _scrubber(job))
    row = {"event": event.id, "result": "callback_failed", "handlers": handler}
    with suppress(SQLAlchemyError, Busy), database.write_briefly() as connection:
        connection.execute(_ADD_ATTEMPTS, rows([row | {"error": summary, "traceback": traceback}]))


def _retry_row(result: Result) -> dict[str, Any]:
    return {
        "event": result.job.event.id,
        "destination": "",
        "lane": Lane.SOLO if result.is_slow else Lane.BATCH,
        "failures": result.job.failures + 1,
        "delay": result.retry_in,
    }


def _attempt_row(result: Result) -> dict[str, Any]:
    row: dict[str, Any] = {"event": result.job.event.id, "result": result.status}
    if result.handlers:
        row |= {"handlers": " ".join(result.handlers), "duration_ms": round(result.seconds * 1000, 3)}
    if result.error:
        row |= {"error": result.error, "traceback": result.traceback}
    return row


def _status_row(result: Result) -> dict[str, Any]:
    return {
        "id": result.job.event.id,
        "status": result.status,
        "reason": result.reason,
        "last_error": result.error,
    }


def _done_row(result: Result) -> dict[str, Any]:
    job, rank = result.job, result.rank
    event = job.event
    row: dict[str, Any] = {"id": event.id, "status": result.status, "resource_id": job.resource_id}
    if (sent := event.sent_resource_id or event.resource_id) != row["resource_id"]:
        row["sent_resource_id"] = sent
    if result.handlers or event.handled:
        row["handled"] = " ".join(dict.fromkeys([*(event.handled or "").split(), *result.handlers]))
    if result.passed_over:
        row["passed_over"] = " ".join(result.passed_over)
    if rank and job.ranked:
        rank_key = job.ranked.rank_key
        # A replay that moves nothing leaves the history as it happened.
        past = event if event.outcome and rank.outcome == "stale" else rank
        row |= {
            "lifecycle": job.lifecycle_name,
            "resource_attempt": job.ranked.resource_attempt,
            "state": rank_key.state,
            "sequence": rank_key.sequence,
            "ranked_at": rank_key.occurred_at,
            "outcome": past.outcome,
            "previous_state": past.previous_state,
            "decided_by": past.decided_by,
        }
    return row


def report(results: Sequence[Result]) -> None:
    """Logs and counts the results, once they are committed."""
    now = datetime.now(UTC)
    lines = []
    for result in results:
        job, event = result.job, result.job.event
        outcome = result.rank.outcome if result.rank else None
        latency = (now - event.received_at).total_seconds()
        counters.count("outcomes", event.source, outcome or result.status)
        if result.is_done and not job.replay:
            counters.observe("processing_seconds", latency)
        for handler in result.passed_over:
            counters.count("passed_over", event.source, handler)
        line = {
            "source": event.source,
            "event_id": event.event_id,
            "event_type": event.event_type,
            "resource_id": job.resource_id,
            "result": result.status,
            "outcome": outcome,
            "state": result.rank and result.rank.head.state,
            "handlers": result.handlers,
            "attempt": job.failures + 1,
            "duration_ms": round(result.seconds * 1000, 2),
            "since_received_ms": round(latency * 1000, 1),
        }
        if result.error_type:
            counters.count_bounded("handler_failures", event.source, event.event_type)
            line |= {"error": result.error_type, "retry_in": result.retry_in and round(result.retry_in, 2)}
        if result.reason:
            line["reason"] = result.reason
        if result.passed_over:
            line["passed_over"] = result.passed_over
        lines.append(line)
    log_each("outcome", lines)
