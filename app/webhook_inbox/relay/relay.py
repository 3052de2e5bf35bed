"""Moves due outbox rows to the broker, no faster than workers take them, with channels taking turns."""

import threading
import time
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable

from webhook_inbox.config.file import Settings
from webhook_inbox.forwarding.limiter import Limiter
from webhook_inbox.relay.broker import Publisher
from webhook_inbox.storage import outbox
from webhook_inbox.storage.database import Database, describe
from webhook_inbox.storage.tables import Lane
from webhook_inbox.storage.tables import outbox as outbox_table
from webhook_inbox.telemetry import counters
from webhook_inbox.telemetry.log import log

# Messages that may wait in the broker. Past that, a backlog stays in the database.
_QUEUE_LIMITS = {Lane.BATCH: 6, Lane.SOLO: 16, Lane.FORWARD: 32}
# The longest sleep. It bounds the delay when a wake-up (`Database.wake_relay`) is lost.
_IDLE_SECONDS = 0.5
# Writers skip wake-ups that come in quick succession, so after one the relay polls for a while.
_POLLING_SECONDS = 0.12
_POLL_INTERVAL = 0.01
# Under load it pays to let rows gather: a message costs about as much as thirty events.
_LONGEST_GATHERING = 0.09
_GATHERING_PER_ROW = 0.004
# A full queue of batches keeps the workers busy for longer than this, times the rows in one batch.
_BACKED_UP_PER_ROW = 0.00025
_VACUUM_AFTER_ROWS = 20_000


class Relay:
    def __init__(self, database: Database, publisher: Publisher, settings: Settings) -> None:
        self._database = database
        self._publisher = publisher
        self._limiter = Limiter(database, settings.destinations)
        size = settings.worker.batch_size
        self._message_sizes = {Lane.BATCH: size, Lane.SOLO: 1, Lane.FORWARD: size}
        self._last_served = dict.fromkeys(Lane, "")
        self._rows_since_vacuum = 0
        # Whether the last pass left due rows only because the broker held a full queue of batches.
        self._is_backed_up = False
        self._stopping = threading.Event()

    def stop(self) -> None:
        self._stopping.set()

    def run(self) -> None:
        while not self._stopping.is_set():
            try:
                with self._database.listen() as wait:
                    self._run_while_connected(wait)
            except Exception as error:
                log("error", role="relay", error=self._database.explain(error))
                self._stopping.wait(1)

    def _run_while_connected(self, wait: Callable[[float], None]) -> None:
        poll_until = 0.0
        while not self._stopping.is_set():
            published, next_due = self.publish_due()
            if self._is_backed_up:
                time.sleep(max(self._message_sizes[Lane.BATCH] * _BACKED_UP_PER_ROW, _POLL_INTERVAL))
                self._vacuum_after(published)
            elif published:
                is_behind = next_due <= 0
                time.sleep(
                    _POLL_INTERVAL if is_behind else min(published * _GATHERING_PER_ROW, _LONGEST_GATHERING)
                )
                self._vacuum_after(published)
                poll_until = time.monotonic() + _POLLING_SECONDS
            elif time.monotonic() < poll_until:
                time.sleep(_POLL_INTERVAL)
            elif next_due <= 0:
                # The workers are behind, or those rows are with running handlers.
                wait(5 * _POLL_INTERVAL)
            else:
                longest, started = min(next_due, _IDLE_SECONDS), time.monotonic()
                wait(longest)
                if time.monotonic() - started < longest:
                    poll_until = time.monotonic() + _POLLING_SECONDS

    def publish_due(self) -> tuple[int, float]:
        """One pass. Returns how many rows it published, and the seconds until more are known to be due."""
        with self._database.read_briefly() as connection:
            channels = outbox.channels(connection)
        # A destination that could take nothing a moment ago isn't due until it is worth asking again.
        channels = [(lane, name, max(due, self._limiter.backoff(name))) for lane, name, due in channels]
        next_due = min((seconds for _, _, seconds in channels if seconds > 0), default=_IDLE_SECONDS)
        published, unfinished = 0, []
        for lane in Lane:
            if due := sorted(
                channel for in_lane, channel, seconds in channels if in_lane == lane and seconds <= 0
            ):
                count, is_drained = self._fill(lane, due)
                published += count
                next_due = next_due if is_drained and count else 0
                unfinished += [] if is_drained else [lane]
        self._is_backed_up = unfinished == [Lane.BATCH]
        return published, next_due

    def _fill(self, lane: Lane, due: list[str]) -> tuple[int, bool]:
        try:
            room = _QUEUE_LIMITS[lane] - self._publisher.waiting(lane)
        except Exception as error:
            self._fail(lane, 0, error)
            return 0, False
        return (
            self._fill_with_forwards(due, room)
            if lane == Lane.FORWARD
            else self._fill_with_events(lane, due, room)
        )

    def _fill_with_forwards(self, due: list[str], room: int) -> tuple[int, bool]:
        published, first = 0, bisect_right(due, self._last_served[Lane.FORWARD])
        for channel in (due[first:] + due[:first])[: max(room, 0)]:
            self._last_served[Lane.FORWARD] = channel
            if leased := self._limiter.lease(channel):
                if not self._publish(Lane.FORWARD, [row.event for row in leased], leased[0].destination):
                    break
                published += len(leased)
        return published, False

    def _fill_with_events(self, lane: Lane, due: list[str], room: int) -> tuple[int, bool]:
        size, published = self._message_sizes[lane], 0
        # A batch is one lease. Single events are leased several at a time, so that each costs less.
        most = size if size > 1 else max(1, room // len(due))
        while due and room > 0:
            turn = due[bisect_right(due, self._last_served[lane]) :] or due
            with self._database.write_briefly() as connection:
                leased = outbox.lease(connection, lane, turn, min(most, room * size))
            if len(leased) < most:
                due, self._last_served[lane] = due[: -len(turn)], ""
            else:
                self._last_served[lane] = max(row.channel for row in leased)
            by_lane = defaultdict(list)
            for row in sorted(leased):
                by_lane[Lane(row.lane)].append(row.event)
            if not all(self._publish(each, events) for each, events in by_lane.items()):
                break
            published += len(leased)
            room -= -(-len(leased) // size)
        return published, not due

    def _publish(self, lane: Lane, events: list[int], destination: str = "") -> bool:
        size, started = self._message_sizes[lane], time.perf_counter()
        try:
            for first in range(0, len(events), size):
                self._publisher.publish(lane, events[first : first + size], destination)
        except Exception as error:
            self._fail(lane, len(events), error)
            return False
        duration_ms = round((time.perf_counter() - started) * 1000, 2)
        log("publish", result="published", lane=lane, events=len(events), duration_ms=duration_ms)
        return True

    def _fail(self, lane: Lane, events: int, error: Exception) -> None:
        counters.count("failed_publishes")
        log("publish", result="failed", lane=lane, events=events, error=describe(error))
        self._publisher.disconnect()
        self._stopping.wait(1)

    def _vacuum_after(self, published: int) -> None:
        # Outbox rows are deleted within moments, and autovacuum comes only once a minute.
        self._rows_since_vacuum += published
        if self._rows_since_vacuum > _VACUUM_AFTER_ROWS:
            self._rows_since_vacuum = 0
            self._database.vacuum(outbox_table)
