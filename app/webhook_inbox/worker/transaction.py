"""One transaction of the worker: it locks events and their resources, runs them, and commits the results."""

import time
from collections.abc import Sequence
from contextlib import nullcontext

from sqlalchemy import Connection

from webhook_inbox.config.file import Settings
from webhook_inbox.providers.delivery import Unconfirmed
from webhook_inbox.storage import outbox
from webhook_inbox.storage.database import Database, lock_key
from webhook_inbox.storage.tables import Lane, Reason, Status
from webhook_inbox.telemetry import tracing
from webhook_inbox.worker import forwards, results, triggers
from webhook_inbox.worker.event import Event, GiveUp
from webhook_inbox.worker.handlers import Handler
from webhook_inbox.worker.jobs import Job
from webhook_inbox.worker.ranking import Ranking, RankResult
from webhook_inbox.worker.results import Result
from webhook_inbox.worker.sandbox import HandlerFailed, Sandbox
from webhook_inbox.worker.watchdog import GRACE_SECONDS, Watchdog

# In a shared transaction: when it stops taking further events, and when it stops a handler that keeps
# the others waiting. That is before PostgreSQL would call two such transactions a deadlock.
_SHARED_SECONDS = 0.1
_SHARED_HANDLER_SECONDS = 0.75
# For our own statements, and for asking a provider to confirm an event.
_OWN_SECONDS = 20


class Transaction:
    def __init__(
        self, database: Database, settings: Settings, watchdog: Watchdog, jobs: Sequence[Job], token: int
    ) -> None:
        self._database = database
        self._settings = settings
        self._watchdog = watchdog
        self._jobs = jobs
        self._token = token
        self._is_shared = len(jobs) > 1
        self._spans = tracing.Attempts()
        self.results: list[Result] = []
        # What `run` leaves over: another worker has the resource; time ran out; needs to run alone.
        self.busy: list[Job] = []
        self.unstarted: list[Job] = []
        self.slow: list[Job] = []

    def run(self) -> None:
        """If it raises, nothing has been committed."""
        handlers = [handler for job in self._jobs for handler in job.calls]
        if self._is_shared:
            seconds = _SHARED_SECONDS + _SHARED_HANDLER_SECONDS * max(len(job.calls) for job in self._jobs)
        else:
            seconds = (
                sum(handler.settings.timeout for handler in handlers)
                + _OWN_SECONDS * self._jobs[0].needs_confirming
            )
        with self._spans, self._database.connect() as connection:
            jobs = self._lock(connection, max(seconds + GRACE_SECONDS, _OWN_SECONDS))
            ranking = Ranking(connection, jobs)
            sandbox = Sandbox(self._database, connection, self._watchdog)
            with self._watchdog.on_duty(seconds, sandbox.interrupt) if handlers else nullcontext():
                self._run_each(jobs, ranking, sandbox)
            if not self.results:
                return
            sandbox.leave()
            self._database.begin_writing(connection)
            ranking.write()
            has_forwards = forwards.write(self._database, connection, self.results)
            results.write(connection, self.results, self._token)
            connection.commit()
        if has_forwards:
            self._database.wake_relay()

    def _lock(self, connection: Connection, seconds: float) -> list[Job]:
        keys = {job: _lock_key(job) for job in self._jobs}
        locked = self._database.lock_resources(connection, set(keys.values()), seconds)
        self.busy = [job for job in self._jobs if keys[job] not in locked]
        free = [job for job in self._jobs if keys[job] in locked]
        still_ours = outbox.lock(connection, [job.event.id for job in free], self._token)
        return [job for job in free if job.event.id in still_ours]

    def _run_each(self, jobs: list[Job], ranking: Ranking, sandbox: Sandbox) -> None:
        deadline = time.monotonic() + _SHARED_SECONDS
        for index, job in enumerate(jobs):
            if index and job.calls and time.monotonic() > deadline:
                self.unstarted = jobs[index:]
                return
            started = time.perf_counter()
            try:
                result = self._attempt(job, ranking, sandbox)
            except HandlerFailed as failure:
                if failure.transaction_lost:
                    raise
                if failure.overran and self._is_shared:
                    self.slow.append(job)
                    continue
                result = failure_result(job, self._settings, failure)
            if result is None:
                self.unstarted = jobs[index:]
                return
            result.seconds = time.perf_counter() - started
            self.results.append(result)

    def _attempt(self, job: Job, ranking: Ranking, sandbox: Sandbox) -> Result | None:
        event, headers = job.event, job.body.headers if job.body else None
        with self._spans.of(headers, source=event.source, event_id=event.event_id, attempt=job.failures + 1):
            result = self._screen(job) or self._apply(job, ranking, sandbox)
            tracing.note(result=result.status if result else "deferred", error=result and result.error_type)
        return result

    def _screen(self, job: Job) -> Result | None:
        """The result of an event that can't be applied."""
        retry = self._settings.retry
        if job.crashes > self._settings.worker.max_crashes:
            return results.failed(
                job, retry, GiveUp(f"its worker died {job.crashes - 1} times while running it")
            )
        if job.quarantine:
            return results.quarantined(job, *job.quarantine)
        if job.source is None:
            return results.failed(
                job, retry, LookupError(f"this worker's inbox.toml has no source {job.event.source!r}")
            )
        if job.source.confirm:
            try:
                job.source.confirm(job.payload)
            except Unconfirmed as doubt:
                return results.quarantined(job, Reason.UNCONFIRMED, str(doubt))
            except Exception as error:
                return results.failed(job, retry, error)
        return None

    def _apply(self, job: Job, ranking: Ranking, sandbox: Sandbox) -> Result | None:
        """None if the event turns out to need a transaction of its own."""
        rank = ranking.of(job)
        handlers: list[Handler] = []
        passed_over: list[str] = []
        if job.handlers or job.state_filtered:
            handlers, passed_over = triggers.choose(job, rank, ranking)
        if calls := [handler for handler in handlers if handler.settings.is_in_transaction]:
            if self._is_shared and any(handler.mean_seconds is None for handler in calls):
                job.is_untimed = True
                return None
            limit = _SHARED_HANDLER_SECONDS if self._is_shared else float("inf")
            sandbox.run(calls, _event(job, rank), limit)
        if rank:
            ranking.record(job, rank, [each.name for each in handlers if each.settings.on == "first"])
        status = Status.PROCESSED if rank or job.handlers or job.event.handled else Status.IGNORED
        return Result(job, status, rank, [handler.name for handler in handlers], passed_over)


def failure_result(job: Job, settings: Settings, failure: HandlerFailed) -> Result:
    handler, error = failure.handler, failure.error
    if failure.overran:
        limit = f"{handler.name} ran past its time limit of {handler.settings.timeout:g} s"
        error = TimeoutError(limit).with_traceback(error.__traceback__)
    result = results.failed(job, settings.retry, error, handler.name)
    result.retry_lane = Lane.SOLO if handler.is_slow or failure.overran else Lane.BATCH
    return result


def _lock_key(job: Job) -> int:
    return lock_key(job.event.source, job.resource_id) if job.resource_id else lock_key(str(job.event.id))


def _event(job: Job, rank: RankResult | None) -> Event:
    assert job.body
    stored = job.event
    return Event(
        source=stored.source,
        id=stored.event_id,
        type=stored.event_type,
        resource_id=job.resource_id,
        occurred_at=(job.ranked and job.ranked.rank_key.occurred_at) or stored.occurred_at,
        received_at=stored.received_at,
        payload=job.payload,
        raw=job.body.raw,
        headers=job.body.headers,
        attempt=job.failures + 1,
        lifecycle=job.lifecycle_name,
        outcome=rank.outcome if rank else None,
        ambiguous=rank is not None and rank.decided_by == "id",
        previous_state=rank.previous_state if rank else None,
        state=rank.head.state if rank else None,
    )
