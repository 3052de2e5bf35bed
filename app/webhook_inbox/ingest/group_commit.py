"""Concurrent requests share one transaction. Each is answered only after its commit."""

import threading
import time
from collections import deque

from sqlalchemy.exc import DBAPIError

from webhook_inbox.ingest.batch import IngestBatch
from webhook_inbox.ingest.delivery import IngestResult, VerifiedDelivery
from webhook_inbox.storage.database import Busy, Database, describe

# The shortest timeout among providers is 3 s, and a 503 must reach them before it.
PATIENCE = 2.5
# A large body takes longer to write without anything being wrong.
_BYTES_PER_EXTRA_SECOND = 10_000_000
_GROUP_BYTES = 2_000_000
# With more than this many waiting, the process is busy enough for gathering to pay.
_BUSY_WAITING = 8
_GATHERING_SECONDS = 0.008
_GATHERING_STEP = 0.001


class Unavailable(Exception):
    """The delivery may not have been stored, so its sender must try again."""


class _Ticket:
    __slots__ = ("abandoned", "answer", "answered", "delivery")

    def __init__(self, delivery: VerifiedDelivery) -> None:
        self.delivery = delivery
        self.abandoned = False
        self.answer: list[IngestResult] | Unavailable | None = None
        # A bare lock, because an Event costs several times as much under gevent.
        self.answered = threading.Lock()
        self.answered.acquire()

    def settle(self, answer: list[IngestResult] | Unavailable) -> None:
        self.answer = answer
        self.answered.release()


class GroupCommit:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._waiting: deque[_Ticket] = deque()
        self._has_work = threading.Event()
        # Whether the last delivery to get an answer was turned away.
        self.is_failing = False
        threading.Thread(target=self._run, name="group-commit", daemon=True).start()

    def store(self, delivery: VerifiedDelivery) -> list[IngestResult]:
        """A result for each event, once it is durable. Raises Unavailable."""
        ticket = _Ticket(delivery)
        self._waiting.append(ticket)
        if not self._has_work.is_set():
            self._has_work.set()
        ticket.answered.acquire(timeout=PATIENCE + len(delivery.body) / _BYTES_PER_EXTRA_SECOND)
        answer = ticket.answer
        self.is_failing = not isinstance(answer, list)
        if isinstance(answer, list):
            return answer
        ticket.abandoned = True
        raise answer or Unavailable("the database did not answer in time")

    def _run(self) -> None:
        while True:
            self._has_work.wait()
            self._has_work.clear()
            while self._waiting:
                self._gather()
                self._settle(self._next_group())

    def _gather(self) -> None:
        """A commit costs as much as several requests, so it waits briefly for as long as more keep coming."""
        deadline, seen = time.monotonic() + _GATHERING_SECONDS, _BUSY_WAITING
        while len(self._waiting) > seen and time.monotonic() < deadline:
            seen = len(self._waiting)
            time.sleep(_GATHERING_STEP)

    def _next_group(self) -> list[_Ticket]:
        group, size = [], 0
        while self._waiting and size < _GROUP_BYTES:
            ticket = self._waiting.popleft()
            if not ticket.abandoned:
                group.append(ticket)
                size += len(ticket.delivery.body)
        # Processes that insert the same keys in different orders would deadlock.
        return sorted(group, key=lambda t: (t.delivery.source.name, t.delivery.verified.items[0].event_id))

    def _settle(self, group: list[_Ticket]) -> None:
        try:
            if group:
                self._commit(group)
        except Exception as error:
            unanswered = [ticket for ticket in group if ticket.answer is None]
            # A pooled connection may simply be from before the database restarted.
            reconnect = isinstance(error, DBAPIError) and error.connection_invalidated
            if isinstance(error, Busy) or self._database.is_deadlock(error) or reconnect:
                self._waiting.extendleft(reversed(unanswered))
            elif len(unanswered) > 1 and not self._database.is_outage(error):
                # One bad row must not fail its neighbours.
                for ticket in unanswered:
                    self._settle([ticket])
            else:
                for ticket in unanswered:
                    ticket.settle(Unavailable(describe(error)))

    def _commit(self, group: list[_Ticket]) -> None:
        with self._database.connect() as connection:
            batch = IngestBatch(connection, [ticket.delivery for ticket in group])
            writers = []
            for ticket, results in zip(group, batch.results, strict=True):
                if ticket.delivery in batch.awaiting_commit:
                    writers.append((ticket, results))
                else:
                    ticket.settle(results)
            if not writers:
                return
            # Only a short wait, so that duplicates which came meanwhile get their answers.
            self._database.begin_writing(connection, patience=0.05)
            batch.write()
            if any(ticket.abandoned for ticket, _ in writers):
                raise Busy("a sender has been told that its delivery was not stored")
            connection.commit()
        for ticket, results in writers:
            ticket.settle(results)
        self._database.wake_relay()
