"""A worker's claim on the events of one message: taking it, keeping it, and giving back what is left."""

import secrets
import threading
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from sqlalchemy import Row

from webhook_inbox.storage import outbox
from webhook_inbox.storage.database import Database
from webhook_inbox.storage.tables import Lane
from webhook_inbox.worker import results
from webhook_inbox.worker.results import Result

_RENEW_SECONDS = outbox.CLAIM_LEASE / 2
_RECHECK_SECONDS = 1


class Claim:
    def __init__(self, database: Database) -> None:
        self._database = database
        self.token = secrets.randbits(63)
        self._events: list[int] = []
        self._renewed_at = time.monotonic()
        # Events whose claim counted a crash in advance, and that have no result yet.
        self._presumed_crashed: set[int] = set()

    def take(self, events: Sequence[int], max_crashes: int) -> Sequence[Row[Any]]:
        """Returns the outbox rows of those that were still on offer."""
        with self._database.write_briefly() as connection:
            rows = outbox.claim(connection, events, self.token, generation=self._database.generation)
            self._presumed_crashed = {row.event for row in rows if row.lane == Lane.SOLO}
            if crashed := [row.event for row in rows if row.crashes > 1]:
                results.note_crashes(connection, crashed)
        self._events = [row.event for row in rows]
        if any(row.crashes > max_crashes for row in rows):
            # The last worker may only have lost the database, and be about to take its crash back.
            time.sleep(_RECHECK_SECONDS)
            return self._renew()
        return rows

    def keep(self) -> None:
        if time.monotonic() > self._renewed_at + _RENEW_SECONDS:
            self._renew()

    def _renew(self) -> Sequence[Row[Any]]:
        self._renewed_at = time.monotonic()
        with self._database.write_briefly() as connection:
            return outbox.renew(connection, self._events, self.token)

    def settle(self, done: Iterable[Result]) -> None:
        self._presumed_crashed.difference_update(result.job.event.id for result in done)

    def drop(self, events: Sequence[int]) -> None:
        """Removes the outbox rows of deleted events, which would otherwise fall due for ever."""
        with self._database.write_briefly() as connection:
            outbox.finish(connection, events, self.token)

    def release(self, unfinished: Iterable[tuple[int, Lane, float]] = ()) -> None:
        """Hands each of these events back to a lane, with a delay, at no cost in attempts or crashes."""
        grouped = defaultdict(list)
        for event, lane, delay in unfinished:
            grouped[lane, delay].append(event)
        if not grouped and not self._presumed_crashed:
            return
        with self._database.write_briefly() as connection:
            if self._presumed_crashed:
                outbox.uncount_crash(connection, list(self._presumed_crashed))
            for (lane, delay), events in grouped.items():
                outbox.hand_back(connection, events, self.token, lane, delay)
        self._database.wake_relay()

    def release_after_outage(self) -> None:
        """Takes back the presumed crashes once the database returns, as an outage isn't an event's fault."""

        def keep_trying() -> None:
            while True:
                try:
                    return self.release()
                except Exception:
                    time.sleep(0.1)

        threading.Thread(target=keep_trying, name="release", daemon=True).start()
