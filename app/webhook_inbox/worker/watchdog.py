"""Stops a handler that overruns: by cancelling its statement, by an exception, and at last by exiting."""

import faulthandler
import math
import signal
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from types import FrameType
from typing import TypeVar

T = TypeVar("T")

# What an interrupted handler gets to unwind in, before its process is given up.
GRACE_SECONDS = 5
_TICK = 0.05
# Setting the exit timer starts a thread, so calls that follow each other closely share one.
_EXIT_SLACK = 0.5
_STANDARD_ERROR = 2


class Overrun(BaseException):
    """Raised inside a handler. Not an Exception, so that its own retry loop doesn't swallow it."""


class Watchdog:
    """Watches the main thread, which is where Celery's prefork and solo pools run tasks."""

    def __init__(self) -> None:
        # Whether the last call overran, and whether that was because the database had stopped answering.
        self.fired = False
        self.database_stalled = False
        self._deadline = self._exit_at = math.inf
        self._interrupt_statement: Callable[[], bool] = bool
        self._lock = threading.Lock()
        self._is_needed = threading.Event()
        signal.signal(signal.SIGALRM, self._raise_overrun)
        threading.Thread(target=self._watch, name="watchdog", daemon=True).start()

    def call(
        self, seconds: float, function: Callable[[], T], interrupt_statement: Callable[[], bool] = bool
    ) -> T:
        self.fired = self.database_stalled = False
        self._interrupt_statement = interrupt_statement
        try:
            with self._lock:
                self._deadline = time.monotonic() + seconds
                if not 0 <= self._exit_at - self._deadline - GRACE_SECONDS <= _EXIT_SLACK:
                    self._set_exit_timer(seconds + GRACE_SECONDS + _EXIT_SLACK)
            result = function()
        finally:
            # Once this is past, no interruption is on its way to hit whatever runs next.
            with self._lock:
                self._deadline = math.inf
        if self.fired:
            raise Overrun
        return result

    def _set_exit_timer(self, seconds: float) -> None:
        self._exit_at = self._deadline + GRACE_SECONDS + _EXIT_SLACK
        # This timer is in C, so it ends even a handler that never lets go of the interpreter.
        faulthandler.dump_traceback_later(seconds, exit=True, file=_STANDARD_ERROR)
        self._is_needed.set()

    def _watch(self) -> None:
        while self._is_needed.wait():
            time.sleep(_TICK)
            with self._lock:
                if self._deadline == math.inf:
                    faulthandler.cancel_dump_traceback_later()
                    self._exit_at = math.inf
                    self._is_needed.clear()
                elif time.monotonic() > self._deadline:
                    self._fire()

    def _fire(self) -> None:
        self.fired = True
        started, in_statement = time.monotonic(), True
        with suppress(Exception):
            in_statement = self._interrupt_statement()
        self.database_stalled |= time.monotonic() - started > 0.5
        self._deadline = time.monotonic() + 1
        if not in_statement:
            signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGALRM)

    def _raise_overrun(self, _number: int, frame: FrameType | None) -> None:
        # Only inside the called function: in this module, it would skip the cleaning up.
        if self.fired and self._deadline < math.inf and frame and frame.f_globals is not globals():
            raise Overrun
