"""The worker's transaction: it locks events and their resources, runs them, and commits the results."""

import time
from collections.abc import Sequence
from typing import Any

from webhook_inbox.config.file import Settings
from webhook_inbox.integrations.application import Application
from webhook_inbox.providers.delivery import Unconfirmed
from webhook_inbox.storage import outbox
from webhook_inbox.storage.database import Database, describe
from webhook_inbox.storage.sql import Writes
from webhook_inbox.storage.tables import Reason, Status
from webhook_inbox.storage.transactions.connection import WorkerConnection
from webhook_inbox.storage.transactions.opening import open_connection
from webhook_inbox.telemetry import tracing
from webhook_inbox.worker import forwards, ranking, results, triggers
from webhook_inbox.worker.calls import Caller, DatabaseLost, Failure
from webhook_inbox.worker.event import GiveUp
from webhook_inbox.worker.jobs import Job
from webhook_inbox.worker.ranking import Ranking
from webhook_inbox.worker.results import Result
from webhook_inbox.worker.watchdog import GRACE_SECONDS

# For our own statements, and for asking a provider to confirm an event.
_OWN_SECONDS = 20


class TransactionRunner:
    def __init__(self, database: Database, settings: Settings, application: Application) -> None:
        self._database = database
        self._settings = settings
        self._application = application
        self._caller = Caller(application)
        self._connection: WorkerConnection | None = None

    def run(self, jobs: Sequence[Job], token: int) -> list[Result]:
        """Takes one event that `runs_alone`, or any number of others.

        An event has no result if another worker has it or its resource. If this raises, none has one.
        """
        try:
            with tracing.Attempts() as spans:
                done = self._run(jobs, token, spans)
        except Exception as error:
            if len(jobs) > 1 or self.is_outage(error):
                raise
            # Such as a handler's deferred constraint.
            done = self._record_failure(results.failed(jobs[0], self._settings.retry, error), token)
        results.report(done)
        for result in done:
            for failure in self._caller.call_back(result.callbacks) if result.callbacks else ():
                results.note_failed_callback(self._database, result.job, failure)
        return done

    def is_outage(self, error: Exception) -> bool:
        return isinstance(error, DatabaseLost) or self._database.is_outage(error)

    def close(self) -> None:
        if self._connection:
            self._connection.close()

    def _run(self, jobs: Sequence[Job], token: int, spans: tracing.Attempts) -> list[Result]:
        try:
            connection, locked, ranks = self._begin(jobs, token)
            done = [self._attempt(job, ranks, connection, spans) for job in locked]
            if done and not done[0].is_rolled_back:
                self._commit(connection, ranks, done, token)
                return done
        finally:
            if self._connection:
                self._connection.rollback()
        return self._record_failure(done[0], token) if done else []

    def _begin(self, jobs: Sequence[Job], token: int) -> tuple[WorkerConnection, list[Job], Ranking]:
        seconds = sum(handler.settings.timeout for handler in jobs[0].calls)
        seconds = max(seconds + _OWN_SECONDS * jobs[0].needs_confirming + GRACE_SECONDS, _OWN_SECONDS)
        queries, parameters = ranking.queries(jobs)
        parameters |= outbox.listing([job.event.id for job in jobs], token=token)
        arguments: Any = {job.lock_key for job in jobs}, seconds, (outbox.LOCK, *queries), parameters
        connection = self._connect()
        try:
            busy, (ours, *found) = connection.begin(*arguments)
        except Exception:
            if not connection.is_lost:
                raise
            # The connection may just date from before a restart of the database.
            connection.close()
            connection = self._connect()
            busy, (ours, *found) = connection.begin(*arguments)
        events = {event for (event,) in ours}
        locked = [job for job in jobs if job.event.id in events and job.lock_key not in busy]
        return connection, locked, Ranking(connection, *found)

    def _connect(self) -> WorkerConnection:
        if self._connection is None or self._connection.is_closed:
            try:
                self._connection = open_connection(self._database, self._application.connect())
            except Exception as error:
                raise DatabaseLost(describe(error)) from error
        return self._connection

    def _attempt(
        self, job: Job, ranks: Ranking, connection: WorkerConnection, spans: tracing.Attempts
    ) -> Result:
        event, headers, started = job.event, job.body.headers if job.body else None, time.perf_counter()
        with spans.of(headers, source=event.source, event_id=event.event_id, attempt=job.failures + 1):
            result = self._screen(job) or self._apply(job, ranks, connection)
            tracing.note(result=result.status, error=result.error_type)
        result.seconds = time.perf_counter() - started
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

    def _apply(self, job: Job, ranks: Ranking, connection: WorkerConnection) -> Result:
        rank = ranks.of(job)
        handlers, passed_over = triggers.choose(job, rank, ranks)
        status = Status.PROCESSED if rank or job.handlers or job.event.handled else Status.IGNORED
        result = Result(job, status, rank, [handler.name for handler in handlers], passed_over)
        if calls := [handler for handler in handlers if handler.settings.is_in_transaction]:
            called = self._caller.call(calls, job, rank, connection)
            if isinstance(called, Failure):
                return results.failed(job, self._settings.retry, called.error, called.handler.name)
            result.callbacks = called
        if rank:
            ranks.record(job, rank, [each.name for each in handlers if each.settings.on == "first"])
        return result

    def _commit(self, connection: WorkerConnection, ranks: Ranking, done: list[Result], token: int) -> None:
        has_forwards = forwards.write(self._database, connection, done)
        writes = Writes()
        ranks.write(writes)
        results.write(writes, done, token)
        connection.commit(writes)
        if has_forwards:
            self._database.wake_relay()

    def _record_failure(self, result: Result, token: int) -> list[Result]:
        """Records a failed attempt in a new transaction, since the event's has been rolled back."""
        with self._database.write_briefly() as connection:
            if not outbox.wait_for_lock(connection, result.job.event.id, token):
                return []
            results.write(connection, [result], token)
        return [result]
