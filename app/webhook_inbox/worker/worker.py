"""Takes a message's events through their transactions, and hands back those it has no time for."""

import itertools
import time
from collections import Counter
from collections.abc import Iterator, Sequence

from webhook_inbox.config.file import Config
from webhook_inbox.integrations.loading import load_application
from webhook_inbox.renames.guard import RenameGuard
from webhook_inbox.storage.database import Database, describe
from webhook_inbox.storage.tables import Lane
from webhook_inbox.telemetry.log import log
from webhook_inbox.worker.claim import Claim
from webhook_inbox.worker.handlers import load_handlers
from webhook_inbox.worker.jobs import Job, Reader
from webhook_inbox.worker.results import Result
from webhook_inbox.worker.transaction import TransactionRunner

# After this long, the rest of a message is better off with other workers. Sooner, if its handlers are slow.
_MESSAGE_SECONDS = 3
_SLOW_MESSAGE_SECONDS = 0.5
# Slow events go one to a message, so that every worker can take some. That costs ten times as much, so
# one stall of the machine or the database must not bring it about.
_SLOW_RUNS = 2
# Before an event whose resource was busy is tried again: here, and then through the outbox.
_BUSY_PAUSE = 0.01
_BUSY_DELAY = 0.1


class Worker:
    """Processes messages of event IDs. A process has one, made and used in its main thread."""

    def __init__(self, database: Database, config: Config) -> None:
        self._database = database
        self._max_crashes = config.settings.worker.max_crashes
        self.guard = RenameGuard(database, config)
        self.reader = Reader(database, config, load_handlers(config))
        application = load_application(config.settings.app, config.folder)
        self._transactions = TransactionRunner(database, config.settings, application)
        # By source and handlers: how many events in a row have been slow.
        self._slow_runs: Counter[tuple[str, ...]] = Counter()

    def process(self, events: Sequence[int]) -> None:
        if not self.guard.admits(events):
            return
        claim = Claim(self._database)
        with self._database.worker_turn():
            try:
                self._process(claim, events)
            except Exception as error:
                # The claim runs out, and the relay publishes the events again.
                log("error", role="worker", error=describe(error), events=len(events))
                if self._transactions.is_outage(error):
                    claim.release_after_outage()

    def close(self) -> None:
        self._transactions.close()

    def _process(self, claim: Claim, events: Sequence[int]) -> None:
        rows = claim.take(events, self._max_crashes)
        deleted, started = {row.event for row in rows}, time.monotonic()
        unfinished: list[tuple[int, Lane, float]] = []
        for jobs in self.reader.read(rows):
            deleted.difference_update(job.event.id for job in jobs)
            busy, late = self._run_in_time(started, jobs, claim)
            if busy and not late:
                time.sleep(_BUSY_PAUSE)
                busy, late = self._run_in_time(started, busy, claim)
            unfinished += [(job.event.id, job.lane, _BUSY_DELAY) for job in busy]
            unfinished += [(job.event.id, self._lane_for(job), 0) for job in late]
        claim.release(unfinished)
        if deleted:
            claim.drop(list(deleted))

    def _run_in_time(self, started: float, jobs: Sequence[Job], claim: Claim) -> tuple[list[Job], list[Job]]:
        """Returns the events whose resources other workers have, and those that there was no time for."""
        busy: list[Job] = []
        busy_keys: set[int] = set()
        groups = _grouped(jobs)
        for group in groups:
            # A resource's later events wait behind its busy one.
            free = [job for job in group if job.lock_key not in busy_keys]
            done = {result.job for result in self._run(free, claim)} if free else set()
            busy += [job for job in group if job not in done]
            busy_keys.update(job.lock_key for job in free if job not in done)
            if time.monotonic() > started + (
                _SLOW_MESSAGE_SECONDS if self._is_slow(group[0]) else _MESSAGE_SECONDS
            ):
                break
        return busy, [*itertools.chain(*groups)]

    def _run(self, group: list[Job], claim: Claim) -> list[Result]:
        claim.keep()
        try:
            done = self._transactions.run(group, claim.token)
        except Exception as error:
            if len(group) == 1 or self._transactions.is_outage(error):
                raise
            # There is no telling whose fault it was, so each tries again alone.
            log("error", role="worker", error=describe(error), events=len(group))
            return [result for job in group for result in self._run([job], claim)]
        claim.settle(done)
        if done and group[0].runs_alone:
            kind = _kind(group[0])
            self._slow_runs[kind] = self._slow_runs[kind] + 1 if done[0].is_slow else 0
        return done

    def _is_slow(self, job: Job) -> bool:
        return job.runs_alone and self._slow_runs[_kind(job)] >= _SLOW_RUNS

    def _lane_for(self, job: Job) -> Lane:
        return Lane.SOLO if self._is_slow(job) and self._database.has_parallel_workers else Lane.BATCH


def _kind(job: Job) -> tuple[str, ...]:
    return job.event.source, *(handler.name for handler in job.calls)


def _grouped(jobs: Sequence[Job]) -> Iterator[list[Job]]:
    """A list for each transaction. Each resource's events keep their order."""
    together, later, waiting = [], [], set()
    for job in jobs:
        if job.runs_alone or job.lock_key in waiting:
            later.append(job)
            waiting.add(job.lock_key)
        else:
            together.append(job)
    if together:
        yield together
    for runs_alone, neighbours in itertools.groupby(later, lambda job: job.runs_alone):
        run = list(neighbours)
        yield from ([job] for job in run) if runs_alone else [run]
