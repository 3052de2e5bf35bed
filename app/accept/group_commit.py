"""Concurrent requests share one transaction. Each is answered only after its commit."""

import threading
import time
from collections import deque

from sqlalchemy.exc import DBAPIError

from app.accept.admission import Admission
from app.accept.arrival import Arrival, Receipt
from app.storage.database import Busy, Database, describe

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
    __slots__ = ("abandoned", "answer", "answered", "arrival")

    def __init__(self, arrival: Arrival) -> None:
        self.arrival = arrival
        self.abandoned = False
        self.answer: list[Receipt] | Unavailable | None = None
        # A bare lock, because an Event costs several times as much under gevent.
        self.answered = threading.Lock()
        self.answered.acquire()

    def settle(self, answer: list[Receipt] | Unavailable) -> None:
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

    def store(self, arrival: Arrival) -> list[Receipt]:
        """A receipt for each item, once it is durable. Raises Unavailable."""
        ticket = _Ticket(arrival)
        self._waiting.append(ticket)
        if not self._has_work.is_set():
            self._has_work.set()
        ticket.answered.acquire(timeout=PATIENCE + len(arrival.body) / _BYTES_PER_EXTRA_SECOND)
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
                size += len(ticket.arrival.body)
        # Processes that insert the same keys in different orders would deadlock.
        return sorted(group, key=lambda t: (t.arrival.source.name, t.arrival.verified.items[0].event_id))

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
            admission = Admission(connection, [ticket.arrival for ticket in group])
            writers = []
            for ticket, receipts in zip(group, admission.receipts, strict=True):
                if ticket.arrival in admission.awaiting_commit:
                    writers.append((ticket, receipts))
                else:
                    ticket.settle(receipts)
            if not writers:
                return
            # Only a short wait, so that duplicates which came meanwhile get their answers.
            self._database.begin_writing(connection, patience=0.05)
            admission.write()
            if any(ticket.abandoned for ticket, _ in writers):
                raise Busy("a sender has been told that its delivery was not stored")
            connection.commit()
        for ticket, receipts in writers:
            ticket.settle(receipts)
        self._database.wake_relay()
