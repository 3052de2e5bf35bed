"""Sends a worker process's forwards from a thread of its own, so that no task waits for a destination."""

import asyncio
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Coroutine, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress
from typing import Any, TypeVar

from sqlalchemy import select
from sqlalchemy.exc import SQLAlchemyError

from webhook_inbox.config.file import Config
from webhook_inbox.config.handlers import Forwarding
from webhook_inbox.forwarding import records, request
from webhook_inbox.forwarding.destination import Destination, Original, load_destinations
from webhook_inbox.forwarding.records import ClaimedForward
from webhook_inbox.forwarding.request import SendResult
from webhook_inbox.providers.content import is_compressed
from webhook_inbox.storage.database import Database, describe
from webhook_inbox.storage.tables import deliveries
from webhook_inbox.telemetry.log import log
from webhook_inbox.text.documents import Malformed

T = TypeVar("T")

# For each destination, to bound memory.
_LARGE_BODIES_AT_ONCE = 4
# Answers that come within this time of each other share a transaction.
_GATHERING_SECONDS = 0.005
_RECORD_TRIES = 10
_DRAIN_SECONDS = 20


class Sender:
    def __init__(self, database: Database, config: Config) -> None:
        self._database = database
        self._retry = config.settings.retry
        self._destinations = load_destinations(config)
        self._large_bodies: defaultdict[str, asyncio.Semaphore] = defaultdict(
            lambda: asyncio.Semaphore(_LARGE_BODIES_AT_ONCE)
        )
        self._unrecorded: dict[str, list[ClaimedForward]] = {}
        # A batch's items share a body, and parsing it for each would cost the square of its size.
        self._last_batch: tuple[int, Original] | None = None
        self._tasks: set[asyncio.Task[None]] = set()
        # Apart from the loop's own threads, which one destination's slow DNS could fill.
        self._helpers = ThreadPoolExecutor(3, "sender-database")
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, name="sender", daemon=True).start()
        self._session = asyncio.run_coroutine_threadsafe(self._open(), self._loop).result()

    def send(self, name: str, events: Sequence[int]) -> None:
        """Returns at once."""
        self._loop.call_soon_threadsafe(self._spawn, self._claim_and_send(name, events))

    def stop(self) -> None:
        """Lets the requests that are under way finish, and records them."""
        with suppress(TimeoutError):
            asyncio.run_coroutine_threadsafe(self._drain(), self._loop).result(_DRAIN_SECONDS)
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._helpers.shutdown(wait=False)

    async def _open(self) -> Any:
        return request.open_session()

    async def _drain(self) -> None:
        while self._tasks:
            await asyncio.wait(self._tasks)
        await self._session.close()

    def _spawn(self, work: Coroutine[Any, Any, None]) -> None:
        task = self._loop.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._forget)

    def _forget(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if error := task.exception():
            # The claims run out, and the relay publishes the forwards again.
            log("error", role="worker", error=describe(error))

    async def _blocking(self, function: Callable[..., T], *arguments: Any) -> T:
        return await self._loop.run_in_executor(self._helpers, function, *arguments)

    async def _claim_and_send(self, name: str, events: Sequence[int]) -> None:
        destination = self._destinations.get(name)
        for claimed in await self._blocking(
            records.claim, self._database, name, destination and destination.settings, events
        ):
            self._spawn(self._attempt(destination, claimed))

    async def _attempt(self, destination: Destination | None, claimed: ClaimedForward) -> None:
        name = claimed.forward.destination
        try:
            if destination is None or destination.source.name != claimed.forward.source:
                raise Malformed(
                    f"this worker's inbox.toml forwards nothing from {claimed.forward.source} to {name}"
                )
            claimed.result = await self._request(destination, claimed)
        except SQLAlchemyError:
            raise
        except Exception as error:
            # Only our own messages are sure not to quote the payload.
            cause = error if isinstance(error, Malformed) else type(error).__name__
            claimed.result, claimed.is_unsendable = SendResult(error=f"Unsendable: {cause}"), True
        if name not in self._unrecorded:
            self._unrecorded[name] = []
            self._spawn(self._record(name, destination.settings if destination else Forwarding()))
        self._unrecorded[name].append(claimed)

    async def _request(self, destination: Destination, claimed: ClaimedForward) -> SendResult | None:
        if claimed.headers is None:
            raise Malformed("the event's body has been pruned")
        await asyncio.sleep(claimed.start_at - time.monotonic())
        is_small = claimed.small_body is not None and not is_compressed(claimed.headers)
        is_large = not is_small and claimed.forward.position is None
        async with self._large_bodies[claimed.forward.destination] if is_large else nullcontext():
            if time.monotonic() > claimed.start_by:
                return None
            body, headers = (
                self._content(destination, claimed)
                if is_small
                else await self._blocking(self._content, destination, claimed)
            )
            if time.monotonic() > claimed.start_by:
                return None
            headers |= destination.headers(claimed.forward, body)
            return await request.post(
                self._session, destination.url, body, headers, destination.settings.timeout
            )

    def _content(self, destination: Destination, claimed: ClaimedForward) -> tuple[bytes, dict[str, str]]:
        forward, headers, cached = claimed.forward, claimed.headers or {}, self._last_batch
        if cached and cached[0] == forward.delivery_id:
            original = cached[1]
        else:
            body = self._fetch(forward.delivery_id) if claimed.small_body is None else claimed.small_body
            original = Original(body, headers, destination.source.payloads(body, headers))
            if forward.position is not None:
                self._last_batch = forward.delivery_id, original
        if (forward.position or 0) >= len(original.payloads):
            raise Malformed("the source no longer reads its body as the same batch")
        return destination.content(forward, original)

    def _fetch(self, delivery_id: int) -> bytes:
        with self._database.connect() as connection:
            return bytes(connection.execute(select(deliveries.c.body).filter_by(id=delivery_id)).scalar_one())

    async def _record(self, name: str, settings: Forwarding) -> None:
        """One at a time for each destination, for as long as answers keep coming."""
        waiting, failures = self._unrecorded[name], 0
        while waiting:
            await asyncio.sleep(1 if failures else _GATHERING_SECONDS)
            batch = waiting[:]
            try:
                await self._blocking(records.record, self._database, name, settings, self._retry, batch)
            except Exception as error:
                log("error", role="worker", error=describe(error), destination=name)
                if (failures := failures + 1) < _RECORD_TRIES:
                    continue
            # If they couldn't be recorded, they are sent again.
            del waiting[: len(batch)]
            failures = 0
        del self._unrecorded[name]
