"""Runs `after_commit` handlers for the sender: gives each call its Event and its time limit."""

import asyncio
import inspect
import time
import traceback
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

from webhook_inbox.config.file import Config
from webhook_inbox.forwarding.forward import AttemptResult, Original
from webhook_inbox.forwarding.records import ClaimedForward
from webhook_inbox.integrations.application import Application
from webhook_inbox.text.documents import copy_json
from webhook_inbox.text.scrubbing import Scrubber
from webhook_inbox.worker.event import Decision, Event, GiveUp, RetryLater
from webhook_inbox.worker.failures import describe_failure, scrubber_for
from webhook_inbox.worker.handlers import load_handlers
from webhook_inbox.worker.threads import Call, LoopCall, LoopThread, ThreadCall

# How long an interrupted call gets to unwind before its attempt is recorded without it.
_UNWIND_SECONDS = 0.5
# One that is still running this long after its interruption is taken to be hung for good.
_GRACE_SECONDS = 5


class AfterCommitHandler:
    def __init__(
        self, name: str, config: Config, function: Callable[[Event], Any], application: Application
    ) -> None:
        settings = config.settings.handlers[name]
        self._config = config
        self._name = name
        self._timeout = settings.timeout
        self._function = function
        self._application = application
        self._is_async = inspect.iscoroutinefunction(function)
        # One hung coroutine blocks its whole loop. A hung thread only holds memory, and perhaps a connection.
        self._most_hung = 1 if self._is_async else settings.concurrency
        self._running = 0
        # The calls that ran past their time limit and haven't ended, and when each was interrupted.
        self._overrun: dict[Call, float] = {}

    @property
    def needs_restart(self) -> bool:
        hung = [at for at in list(self._overrun.values()) if time.monotonic() > at + _GRACE_SECONDS]
        return len(hung) >= self._most_hung and not self._running

    async def call(self, claimed: ClaimedForward, original: Original) -> AttemptResult | None:
        if len(self._overrun) >= self._most_hung:
            # Another process may take it. The pause keeps this one from being offered it in a tight loop.
            await asyncio.sleep(1)
            return None
        self._running += 1
        try:
            call = self._start(_event(claimed, original))
            return await self._await_result(call, claimed, original)
        finally:
            self._running -= 1

    @cached_property
    def _loop_thread(self) -> LoopThread:
        # One for each handler, so that a blocking call in it stalls no other handler and no forward.
        return LoopThread()

    def _start(self, event: Event) -> Call:
        function, context = partial(self._function, event), self._application.context
        return (
            LoopCall(function, context, self._loop_thread)
            if self._is_async
            else ThreadCall(function, context)
        )

    async def _await_result(
        self, call: Call, claimed: ClaimedForward, original: Original
    ) -> AttemptResult | None:
        ended = asyncio.wrap_future(call.future)
        await asyncio.wait([ended], timeout=min(self._timeout, claimed.start_by - time.monotonic()))
        if call.future.cancel():
            return None
        if not call.future.done():
            await asyncio.wait([ended], timeout=call.started_at + self._timeout - time.monotonic())
        seconds = time.monotonic() - call.started_at
        if call.future.done():
            error, stack = call.future.result(), None
        else:
            error = TimeoutError(f"{self._name} ran past its time limit of {self._timeout:g} s")
            stack = await self._stop_overrun(call, ended)
        result = (
            AttemptResult() if error is None else _failure(error, self._scrubber(claimed, original), stack)
        )
        result.seconds = seconds
        return result

    def _scrubber(self, claimed: ClaimedForward, original: Original) -> Scrubber:
        source = self._config.sources[claimed.forward.source]
        return scrubber_for(source, original, claimed.forward.position, self._config.secrets)

    async def _stop_overrun(self, call: Call, ended: asyncio.Future[Any]) -> traceback.StackSummary | None:
        """Returns where the call was."""
        stack = call.stack()
        call.interrupt()
        await asyncio.wait([ended], timeout=_UNWIND_SECONDS)
        if not call.future.done():
            self._overrun[call] = time.monotonic()
            ended.add_done_callback(lambda _: self._overrun.pop(call))
        elif interruption := call.future.result():
            # Unlike its thread's stack, this shows where a coroutine was waiting.
            stack = traceback.extract_tb(interruption.__traceback__)
        return stack


def load_after_commit_handlers(config: Config, application: Application) -> dict[str, AfterCommitHandler]:
    """By name. Raises ConfigError."""
    found = {each.name: each for handlers in load_handlers(config).values() for each in handlers}
    loaded = {}
    for name, handler in found.items():
        if handler.settings.after_commit and (function := handler.function):
            loaded[name] = AfterCommitHandler(name, config, application.for_threads(function), application)
    return loaded


def _event(claimed: ClaimedForward, original: Original) -> Event:
    forward = claimed.forward
    payload = original.payloads[forward.position or 0]
    return Event(
        source=forward.source,
        id=forward.event_id,
        type=forward.event_type,
        resource_id=forward.resource_id,
        occurred_at=forward.ranked_at or forward.occurred_at,
        received_at=forward.received_at,
        # A batch stays parsed, and no other call may see what this one changes in it.
        payload=payload if forward.position is None else copy_json(payload),
        raw=original.body,
        headers=dict(original.headers),
        attempt=claimed.failures + 1,
        lifecycle=forward.lifecycle,
        outcome=forward.outcome,
        ambiguous=forward.decided_by == "id",
        previous_state=forward.previous_state,
        state=forward.state,
    )


def _failure(error: BaseException, scrub: Scrubber, stack: traceback.StackSummary | None) -> AttemptResult:
    # A TaskGroup wraps what its tasks raise.
    while isinstance(error, BaseExceptionGroup) and (decisions := error.subgroup(Decision)):
        error = decisions.exceptions[0]
    summary, trace = describe_failure(error, scrub, stack)
    return AttemptResult(
        reply=trace,
        error=summary,
        error_type=type(error).__name__,
        retry_in=error.after if isinstance(error, RetryLater) else None,
        is_final=isinstance(error, GiveUp),
    )
