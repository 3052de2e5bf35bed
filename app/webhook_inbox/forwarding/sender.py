"""Makes a worker process's attempts at forwards from a thread of its own, so that no event waits for one."""

import asyncio
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Coroutine, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress
from typing import Any, Protocol, TypeVar

from sqlalchemy.exc import SQLAlchemyError

from webhook_inbox.config.file import Config
from webhook_inbox.config.handlers import Forwarding, HandlerSettings
from webhook_inbox.forwarding import crashes, records, request
from webhook_inbox.forwarding.destination import load_destinations
from webhook_inbox.forwarding.forward import AttemptResult, Original
from webhook_inbox.forwarding.originals import Originals
from webhook_inbox.forwarding.records import ClaimedForward
from webhook_inbox.providers.content import is_compressed
from webhook_inbox.storage.database import Database, describe
from webhook_inbox.telemetry.log import log
from webhook_inbox.text.documents import Malformed

T = TypeVar("T")

# For each destination, to bound memory.
_LARGE_BODIES_AT_ONCE = 4
# Attempts that end within this time of each other are recorded in one transaction.
_GATHERING_SECONDS = 0.005
_RECORD_TRIES = 10
# For claiming and recording an attempt.
_MARGIN_SECONDS = 10


class Function(Protocol):
    """An `after_commit` handler. `worker/after_commit.py` has the implementation."""

    @property
    def needs_restart(self) -> bool:
        """Whether it has calls that only the end of this process can stop."""

    async def call(self, claimed: ClaimedForward, original: Original) -> AttemptResult | None:
        """Returns within its timeout. None if the call couldn't start."""


class Sender:
    def __init__(
        self, database: Database, config: Config, functions: Mapping[str, Function] | None = None
    ) -> None:
        self._database = database
        self._settings = config.settings.destinations
        self._retry = config.settings.retry
        self._services = load_destinations(config)
        self._functions = functions or {}
        self._originals = Originals(database, config.sources)
        self._isolation = crashes.Isolation(config.settings.worker.max_crashes)
        self._large_bodies: defaultdict[str, asyncio.Semaphore] = defaultdict(
            lambda: asyncio.Semaphore(_LARGE_BODIES_AT_ONCE)
        )
        # By destination: the results for its next transaction, and the task that will record them.
        self._unrecorded: dict[
            str, tuple[dict[ClaimedForward, AttemptResult | None], asyncio.Task[None]]
        ] = {}
        self._recording: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._tasks: set[asyncio.Task[None]] = set()
        self._is_stopping = False
        # Apart from the loop's own threads, which one destination's slow DNS could fill.
        self._threads = ThreadPoolExecutor(3, "sender-database")
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, name="sender", daemon=True).start()
        asyncio.run_coroutine_threadsafe(self._open(config), self._loop).result()

    @property
    def needs_restart(self) -> bool:
        return any(function.needs_restart for function in self._functions.values())

    def send(self, name: str, events: Sequence[int]) -> None:
        """Returns at once."""
        start = self._call_functions if name in self._functions else self._claim_and_attempt
        self._loop.call_soon_threadsafe(self._spawn, start(name, events))

    def stop(self) -> None:
        """Lets the requests and calls that are under way finish, and records them."""
        self._is_stopping = True
        with suppress(TimeoutError):
            asyncio.run_coroutine_threadsafe(self._drain(), self._loop).result(_longest(self._settings))
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._threads.shutdown(wait=False)

    async def _open(self, config: Config) -> None:
        self._session = request.open_session()
        self._freeze_guard = None
        if self._functions:
            # Handlers in the event's transaction share this process, and have their whole timeout too.
            seconds = _longest(config.settings.handlers)
            self._freeze_guard = asyncio.create_task(crashes.exit_if_frozen(seconds))

    async def _drain(self) -> None:
        while self._tasks:
            await asyncio.wait(self._tasks)
        if self._freeze_guard:
            self._freeze_guard.cancel()
        await self._session.close()

    def _spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = self._loop.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._forget)
        return task

    def _forget(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if error := task.exception():
            # The claims run out, and the relay publishes the forwards again.
            log("error", role="worker", error=describe(error))

    async def _in_thread(self, function: Callable[..., T], *arguments: Any) -> T:
        return await self._loop.run_in_executor(self._threads, function, *arguments)

    async def _call_functions(self, name: str, events: Sequence[int]) -> None:
        """A call is claimed only when its turn has come, or a crash would be counted against it too."""
        counts = await self._in_thread(crashes.count, self._database, name, events)
        suspects = [event for event, count in counts.items() if self._isolation.is_suspect(count)]
        for event in suspects:
            self._spawn(self._call_alone(name, event))
        if others := [event for event in events if event not in suspects]:
            async with self._isolation.together():
                await self._claim_and_attempt(name, others)

    async def _call_alone(self, name: str, event: int) -> None:
        async with self._isolation.alone():
            await self._claim_and_attempt(name, [event])

    async def _claim_and_attempt(self, name: str, events: Sequence[int]) -> None:
        """Returns once every result is recorded."""
        claimed = await self._in_thread(records.claim, self._database, name, self._settings.get(name), events)
        if claimed:
            await asyncio.wait([self._spawn(self._attempt_and_record(each)) for each in claimed])

    async def _attempt_and_record(self, claimed: ClaimedForward) -> None:
        name = claimed.forward.destination
        try:
            result = await self._attempt(claimed)
        except SQLAlchemyError:
            raise
        except Exception as error:
            # Only our own messages are sure not to quote the payload.
            cause = error if isinstance(error, Malformed) else type(error).__name__
            problem = "Not called" if name in self._functions else "Unsendable"
            result = AttemptResult(error=f"{problem}: {cause}", is_outage=None)
        if name not in self._unrecorded:
            self._unrecorded[name] = {}, self._spawn(self._record(name))
        results, recording = self._unrecorded[name]
        results[claimed] = result
        await recording

    async def _attempt(self, claimed: ClaimedForward) -> AttemptResult | None:
        """None if it couldn't start in time."""
        forward, name = claimed.forward, claimed.forward.destination
        if name not in self._settings or forward.source not in self._settings[name].sources:
            raise Malformed(f"this worker's inbox.toml has no destination {name} for {forward.source}")
        if claimed.headers is None:
            raise Malformed("the event's body has been pruned")
        if claimed.crashes >= self._isolation.dead_at:
            error = f"Crashed: its worker died {claimed.crashes} times while running it"
            return AttemptResult(error=error, is_final=True)
        await asyncio.sleep(claimed.start_at - time.monotonic())
        is_small = claimed.small_body is not None and not is_compressed(claimed.headers)
        is_large = not is_small and forward.position is None
        async with self._large_bodies[name] if is_large else nullcontext():
            if time.monotonic() > claimed.start_by:
                return None
            return await (self._call if name in self._functions else self._post)(claimed, is_small)

    async def _call(self, claimed: ClaimedForward, is_small: bool) -> AttemptResult | None:
        read = self._originals.read
        original = read(claimed) if is_small else await self._in_thread(read, claimed)
        if self._is_stopping or time.monotonic() > claimed.start_by:
            return None
        return await self._functions[claimed.forward.destination].call(claimed, original)

    async def _post(self, claimed: ClaimedForward, is_small: bool) -> AttemptResult | None:
        service = self._services[claimed.forward.destination]

        def content() -> tuple[bytes, dict[str, str]]:
            return service.content(claimed.forward, self._originals.read(claimed))

        body, headers = content() if is_small else await self._in_thread(content)
        if time.monotonic() > claimed.start_by:
            return None
        headers |= service.headers(claimed.forward, body)
        result = await request.post(self._session, service.url, body, headers, service.settings.timeout)
        result.reply = result.reply and service.scrub_reply(result.reply)
        return result

    async def _record(self, name: str) -> None:
        """One transaction at a time for each destination. Results gather while it waits for its turn."""
        settings = self._settings.get(name, Forwarding())
        async with self._recording[name]:
            await asyncio.sleep(_GATHERING_SECONDS)
            results, _ = self._unrecorded.pop(name)
            # If every try fails, the claims run out and the forwards are attempted again.
            for _try in range(_RECORD_TRIES):
                try:
                    await self._in_thread(
                        records.record, self._database, name, settings, self._retry, results
                    )
                    return
                except Exception as error:
                    log("error", role="worker", error=describe(error), destination=name)
                    await asyncio.sleep(1)


def _longest(handlers: dict[str, HandlerSettings]) -> float:
    """Seconds within which an attempt of any of these has ended and been recorded."""
    return max((handler.timeout for handler in handlers.values()), default=0) + _MARGIN_SECONDS
