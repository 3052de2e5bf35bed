"""Concurrent requests share one transaction. Each is answered only after its commit."""

import threading
import time
from collections import deque
from contextlib import suppress

from sqlalchemy.exc import DBAPIError

from webhook_inbox.ingest.batch import IngestBatch
from webhook_inbox.ingest.delivery import IngestResult, VerifiedDelivery
from webhook_inbox.storage.database import Busy, Database
from webhook_inbox.storage.greenlets import run_blocking

# The shortest timeout among providers is 3 s, and a 503 must reach them before it.
STORE_SECONDS = 2.5
# A large body takes longer to write without anything being wrong.
_BYTES_PER_EXTRA_SECOND = 10_000_000
_GROUP_BYTES = 2_000_000
# With more requests than this queued, it pays to wait for a larger group.
_BUSY_QUEUE = 8
_GATHERING_SECONDS = 0.008
_GATHERING_STEP = 0.001
# How long a group waits for another process's uncommitted event. That process may be frozen.
_LOCK_SECONDS = 0.025
# The same, once a lock is known to be in the way.
_SHORTEST_LOCK_SECONDS = 0.001
# Between tries of a delivery that such an event blocks.
_BLOCKED_PAUSE = 0.1


class Unavailable(Exception):
    """The delivery may not have been stored, so its sender must try again."""


class _Blocked(Unavailable):
    """Another transaction has written one of the delivery's events, and hasn't ended."""


def _patience(size: int) -> float:
    """How long a request waits for the commit of so many bytes."""
    return STORE_SECONDS + size / _BYTES_PER_EXTRA_SECOND


class _Pending:
    """A delivery whose request is waiting for the commit."""

    __slots__ = ("answer", "answered", "delivery", "lost_connection", "timed_out")

    def __init__(self, delivery: VerifiedDelivery) -> None:
        self.delivery = delivery
        self.timed_out = self.lost_connection = False
        self.answer: list[IngestResult] | Unavailable | None = None
        # A bare lock, because an Event costs several times as much under gevent.
        self.answered = threading.Lock()
        self.answered.acquire()

    def resolve(self, answer: list[IngestResult] | Unavailable) -> None:
        self.answer = answer
        self.answered.release()


class GroupCommit:
    """One thread does all the writing, so a request can give up on a frozen database and answer 503."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._queue: deque[_Pending] = deque()
        # These are tried one at a time, between groups, so that they hold up no other delivery.
        self._blocked: deque[_Pending] = deque()
        self._has_work = threading.Event()
        self._is_stopping = False
        # Whether the latest delivery could not be stored.
        self.is_failing = False
        threading.Thread(target=self._run, name="group-commit", daemon=True).start()

    def store(self, delivery: VerifiedDelivery) -> list[IngestResult]:
        """Returns a result for each event, once it is durable. Raises Unavailable."""
        seconds = _patience(len(delivery.body))
        deadline = time.monotonic() + seconds
        answer = self._submit(delivery, self._queue, seconds)
        while isinstance(answer, _Blocked):
            if (seconds := deadline - time.monotonic() - _BLOCKED_PAUSE) <= 0:
                raise answer
            time.sleep(_BLOCKED_PAUSE)
            answer = self._submit(delivery, self._blocked, seconds) or answer
        self.is_failing = not isinstance(answer, list)
        if isinstance(answer, list):
            return answer
        raise answer or Unavailable("the database did not answer in time")

    def _submit(
        self, delivery: VerifiedDelivery, queue: deque[_Pending], seconds: float
    ) -> list[IngestResult] | Unavailable | None:
        """None if there was no answer in time."""
        pending = _Pending(delivery)
        queue.append(pending)
        if not self._has_work.is_set():
            self._has_work.set()
        if not pending.answered.acquire(timeout=seconds):
            pending.timed_out = True
            # Otherwise bodies would pile up for as long as a frozen database holds the thread.
            with suppress(ValueError):
                queue.remove(pending)
        return pending.answer

    def stop(self) -> None:
        """The thread ends when the queue is empty."""
        self._is_stopping = True
        self._has_work.set()

    def _run(self) -> None:
        while not self._is_stopping:
            self._has_work.wait()
            self._has_work.clear()
            while self._queue or self._blocked:
                self._gather()
                if group := self._next_group():
                    run_blocking(self._store_group, group)
                if self._blocked:
                    # Its request may give up and remove it at any moment.
                    with suppress(IndexError):
                        run_blocking(self._store_group, [self._blocked.popleft()], _SHORTEST_LOCK_SECONDS)

    def _gather(self) -> None:
        """A commit costs as much as several requests, so wait briefly while the queue keeps growing."""
        deadline, seen = time.monotonic() + _GATHERING_SECONDS, _BUSY_QUEUE
        while len(self._queue) > seen and time.monotonic() < deadline:
            seen = len(self._queue)
            time.sleep(_GATHERING_STEP)

    def _next_group(self) -> list[_Pending]:
        group, size = [], 0
        with suppress(IndexError):
            while size < _GROUP_BYTES:
                pending = self._queue.popleft()
                if not pending.timed_out:
                    group.append(pending)
                    size += len(pending.delivery.body)
        # Processes that insert the same keys in different orders would deadlock.
        return sorted(group, key=lambda p: (p.delivery.source.name, p.delivery.verified.items[0].event_id))

    def _store_group(self, group: list[_Pending], lock_seconds: float = _LOCK_SECONDS) -> None:
        """Each delivery is answered, or queued again."""
        try:
            self._commit(group, lock_seconds)
        except Exception as error:
            unanswered = [pending for pending in group if pending.answer is None]
            if isinstance(error, Busy) or self._database.is_deadlock(error):
                self._queue.extendleft(reversed(unanswered))
            elif self._database.is_lock_timeout(error):
                self._find_blocked(unanswered)
            elif isinstance(error, DBAPIError) and error.connection_invalidated:
                self._retry_once(unanswered, error)
            elif len(unanswered) > 1 and not self._database.is_outage(error):
                # One bad row must not fail the rest of its group.
                for pending in unanswered:
                    self._store_group([pending])
            else:
                for pending in unanswered:
                    pending.resolve(Unavailable(self._database.explain(error)))

    def _find_blocked(self, group: list[_Pending]) -> None:
        """Stores the group in halves, until the deliveries that a lock blocks are alone."""
        if len(group) == 1:
            group[0].resolve(_Blocked("another transaction holds a lock that this event needs"))
        elif middle := len(group) // 2:
            for half in (group[:middle], group[middle:]):
                self._store_group(half, _SHORTEST_LOCK_SECONDS)

    def _retry_once(self, group: list[_Pending], error: Exception) -> None:
        """A pooled connection may simply be from before a restart or a failover."""
        for pending in reversed(group):
            if pending.lost_connection:
                pending.resolve(Unavailable(self._database.explain(error)))
            else:
                pending.lost_connection = True
                self._queue.appendleft(pending)

    def _commit(self, group: list[_Pending], lock_seconds: float) -> None:
        deliveries = [pending.delivery for pending in group]
        # If this process freezes, the database frees its events once their senders have stopped waiting.
        idle_seconds = _patience(sum([len(delivery.body) for delivery in deliveries]))
        with self._database.connect() as connection:
            batch = IngestBatch(connection, deliveries, lock_seconds, idle_seconds)
            writers = []
            for pending, results in zip(group, batch.results, strict=True):
                if pending.delivery in batch.awaiting_commit:
                    writers.append((pending, results))
                else:
                    pending.resolve(results)
            if not writers:
                return
            # Only a short wait, so that duplicates which came meanwhile get their answers.
            self._database.begin_writing(connection, patience=0.05)
            batch.write()
            if any(pending.timed_out for pending, _ in writers):
                raise Busy("a sender has been told that its delivery was not stored")
            connection.commit()
        for pending, results in writers:
            pending.resolve(results)
        self._database.wake_relay()
