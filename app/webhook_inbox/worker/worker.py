"""Takes a message's events through as few transactions as is safe, and hands back the slow ones."""

import secrets
import threading
import time
from collections import defaultdict, deque
from collections.abc import Sequence

from webhook_inbox.config.file import Config
from webhook_inbox.storage import outbox
from webhook_inbox.storage.database import Database, describe
from webhook_inbox.storage.tables import Lane
from webhook_inbox.telemetry.log import log
from webhook_inbox.worker import results
from webhook_inbox.worker.handlers import load_handlers
from webhook_inbox.worker.jobs import Job, Reader
from webhook_inbox.worker.sandbox import DatabaseLost, HandlerFailed
from webhook_inbox.worker.transaction import Transaction, failure_result
from webhook_inbox.worker.watchdog import Watchdog

# After this long, the rest of a message is better off with other workers.
_MESSAGE_SECONDS = 0.5
# But on an overloaded host, passing events on and reading them again would crowd out running them. So a
# message gets this many times what reading it took, within a limit.
_WORK_PER_READING = 10
_MOST_MESSAGE_SECONDS = 3
# Each event with a handler takes a savepoint, and over 64 in a transaction slow all of PostgreSQL.
_MOST_SAVEPOINTS = 50
# Before an event whose resource was busy is tried again: here, and then through the outbox.
_BUSY_PAUSE = 0.01
_BUSY_DELAY = 0.1
_REPRIEVE_SECONDS = 1


class Worker:
    """One for each process. It must be made, and used, in the main thread."""

    def __init__(self, database: Database, config: Config) -> None:
        self.database = database
        self.settings = config.settings
        self.reader = Reader(database, config, load_handlers(config))
        self.watchdog = Watchdog()

    def process(self, events: Sequence[int]) -> None:
        with self.database.worker_turn():
            message = _Message(self)
            try:
                message.process(events)
            except Exception as error:
                # The claims run out, and the relay publishes the events again.
                log("error", role="worker", error=describe(error), events=len(events))
                if self.is_outage(error):
                    message.uncount_crashes_when_possible()

    def is_outage(self, error: Exception) -> bool:
        return isinstance(error, DatabaseLost) or self.database.is_outage(error)


class _Message:
    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        self._database = worker.database
        self._token = secrets.randbits(63)
        self._started = self._claimed_at = time.monotonic()
        self._deadline = 0.0
        self._claimed: list[int] = []
        # Events whose claim counted a crash in advance, and that have no result yet.
        self._presumed_crashed: set[int] = set()
        self._returns: defaultdict[tuple[Lane, float], list[int]] = defaultdict(list)

    def process(self, events: Sequence[int]) -> None:
        with self._database.write_briefly() as connection:
            claims = outbox.claim(connection, events, self._token)
            self._presumed_crashed = {claim.event for claim in claims if claim.lane == Lane.SOLO}
            if crashed := [claim.event for claim in claims if claim.crashes > 1]:
                results.note_crashes(connection, crashed)
        self._claimed = [claim.event for claim in claims]
        if any(claim.crashes > self._worker.settings.worker.max_crashes for claim in claims):
            # The last worker may only have lost the database, and be about to take its crash back.
            time.sleep(_REPRIEVE_SECONDS)
            with self._database.write_briefly() as connection:
                claims = outbox.renew(connection, self._claimed, self._token)
            self._started = self._claimed_at = time.monotonic()
        if not claims:
            self._hand_back()
            return
        orphans = {claim.event for claim in claims}
        for jobs in self._worker.reader.read(claims):
            orphans.difference_update(job.event.id for job in jobs)
            self._deadline = self._deadline or self._choose_deadline()
            if busy := self._work_through(jobs):
                time.sleep(_BUSY_PAUSE)
                for job in self._work_through(busy):
                    self._returns[job.lane, _BUSY_DELAY].append(job.event.id)
        self._hand_back()
        if orphans:
            # Their events have been deleted, and they would fall due for ever.
            with self._database.write_briefly() as connection:
                outbox.finish(connection, list(orphans), self._token)

    def _choose_deadline(self) -> float:
        worthwhile = _WORK_PER_READING * (time.monotonic() - self._started)
        return self._started + min(max(worthwhile, _MESSAGE_SECONDS), _MOST_MESSAGE_SECONDS)

    def _keep_claims(self) -> None:
        if time.monotonic() > self._claimed_at + _MESSAGE_SECONDS:
            with self._database.write_briefly() as connection:
                outbox.renew(connection, self._claimed, self._token)
            self._claimed_at = time.monotonic()

    def _work_through(self, jobs: Sequence[Job]) -> list[Job]:
        """Returns those whose resources other workers have."""
        waiting, busy = deque(jobs), []
        while waiting:
            # However late it is, a message gets something done.
            if len(waiting) < len(jobs) and time.monotonic() > self._deadline:
                self._put_aside(waiting)
                break
            self._keep_claims()
            transaction = self._run(self._next_group(waiting))
            waiting.extendleft(reversed(transaction.unstarted))
            busy += transaction.busy
        return busy

    def _next_group(self, waiting: deque[Job]) -> list[Job]:
        """Neighbours in arrival order that can share a transaction, or else one event."""
        group = [waiting.popleft()]
        savepoints = int(bool(group[0].calls))
        while (
            waiting
            and self._can_share(group[0])
            and self._can_share(waiting[0])
            and savepoints < _MOST_SAVEPOINTS
        ):
            group.append(waiting.popleft())
            savepoints += bool(group[-1].calls)
        return group

    def _can_share(self, job: Job) -> bool:
        return not job.runs_alone and (self._database.shares_transactions or not job.calls)

    def _run(self, group: list[Job]) -> Transaction:
        worker = self._worker
        transaction = Transaction(self._database, worker.settings, worker.watchdog, group, self._token)
        try:
            transaction.run()
        except Exception as error:
            if worker.is_outage(error):
                raise
            transaction.results, transaction.busy, transaction.unstarted = [], [], []
            if len(group) > 1:
                # There is no telling whose fault it was, so each tries again alone.
                log("error", role="worker", error=describe(error), events=len(group))
                transaction.slow = group
            else:
                transaction.results = self._record_failure(group[0], error)
        results.report(transaction.results)
        self._presumed_crashed.difference_update(result.job.event.id for result in transaction.results)
        self._returns[Lane.SOLO, 0] += [job.event.id for job in transaction.slow]
        return transaction

    def _record_failure(self, job: Job, error: Exception) -> list[results.Result]:
        """In a transaction of its own, since the event's has been lost."""
        settings = self._worker.settings
        result = (
            failure_result(job, settings, error)
            if isinstance(error, HandlerFailed)
            else results.failed(job, settings.retry, error)
        )
        result.retry_lane = Lane.SOLO
        with self._database.write_briefly() as connection:
            if not outbox.lock(connection, [job.event.id], self._token):
                return []
            results.write(connection, [result], self._token)
        return [result]

    def _put_aside(self, jobs: Sequence[Job]) -> None:
        for job in jobs:
            # Slow events go one to a message, so that every worker can take some.
            is_slow = self._database.shares_transactions and job.is_slow
            self._returns[Lane.SOLO if is_slow else Lane.BATCH, 0].append(job.event.id)

    def _hand_back(self) -> None:
        if not self._presumed_crashed and not any(self._returns.values()):
            return
        with self._database.write_briefly() as connection:
            if self._presumed_crashed:
                outbox.uncount_crash(connection, list(self._presumed_crashed))
            for (lane, delay), events in self._returns.items():
                outbox.hand_back(connection, events, self._token, lane, delay)
        self._database.wake_relay()

    def uncount_crashes_when_possible(self) -> None:
        """An outage is not the event's doing, and must not bring it closer to being dead."""

        def keep_trying() -> None:
            while True:
                try:
                    return self._hand_back()
                except Exception:
                    time.sleep(0.1)

        threading.Thread(target=keep_trying, name="hand-back", daemon=True).start()
