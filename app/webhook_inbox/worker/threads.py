"""One call of an `after_commit` function, in a thread of its own or on an event loop, and stopping it."""

import asyncio
import ctypes
import inspect
import sys
import threading
import time
import traceback
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import Future
from contextlib import AbstractContextManager, contextmanager, suppress

Context = Callable[[], AbstractContextManager[object]]


class Interrupted(BaseException):
    """Raised inside a call that has overrun. Not an Exception, so that its retry loop doesn't swallow it."""


class Call:
    def __init__(self, thread: threading.Thread) -> None:
        # Its result is what the call raised, or None. It can be cancelled until the call has started.
        self.future: Future[BaseException | None] = Future()
        self.started_at = time.monotonic()
        self._thread = thread

    def interrupt(self) -> None:
        """Takes effect when the thread next runs Python code, so a blocking call has to return first."""
        if not self.future.done():
            thread = ctypes.c_ulong(self._thread.ident or 0)
            ctypes.pythonapi.PyThreadState_SetAsyncExc(thread, ctypes.py_object(Interrupted))

    def stack(self) -> traceback.StackSummary:
        """Where its thread is now."""
        frame = sys._current_frames().get(self._thread.ident or 0)
        return traceback.extract_stack(frame) if frame else traceback.StackSummary()

    def _start(self) -> bool:
        self.started_at = time.monotonic()
        return self.future.set_running_or_notify_cancel()

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            self.future.set_result(error)
        else:
            self.future.set_result(None)


class ThreadCall(Call):
    """The thread is never reused, so an interruption that comes late can't hit another call."""

    def __init__(self, function: Callable[[], object], context: Context) -> None:
        super().__init__(threading.Thread(target=self._run, args=(function, context), daemon=True))
        self._thread.start()

    def _run(self, function: Callable[[], object], context: Context) -> None:
        if self._start():
            with self._reporting(), context():
                # A plain decorator can hide an `async def`, whose code would otherwise never run.
                if inspect.iscoroutine(returned := function()):
                    asyncio.run(returned)


class LoopThread(threading.Thread):
    """An event loop that outlives its calls, so that they can share clients and connection pools."""

    def __init__(self) -> None:
        super().__init__(daemon=True)
        self.loop = asyncio.new_event_loop()
        self.start()

    def run(self) -> None:
        while True:
            # asyncio lets a task's SystemExit end the loop.
            with suppress(BaseException):
                self.loop.run_forever()


class LoopCall(Call):
    def __init__(
        self, function: Callable[[], Awaitable[object]], context: Context, thread: LoopThread
    ) -> None:
        super().__init__(thread)
        self._loop = thread.loop
        self._task: asyncio.Task[object] | None = None
        self._handle = asyncio.run_coroutine_threadsafe(self._run(function, context), self._loop)

    def interrupt(self) -> None:
        self._handle.cancel()
        # It is blocking the loop, so the cancellation wouldn't reach it before its next `await`.
        if self._task and asyncio.current_task(self._loop) is self._task:
            super().interrupt()

    async def _run(self, function: Callable[[], Awaitable[object]], context: Context) -> None:
        self._task = asyncio.current_task()
        if self._start():
            with self._reporting(), context():
                await function()
