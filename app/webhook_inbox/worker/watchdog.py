"""Stops a handler that overruns: by cancelling its statement, by an exception, and at last by exiting."""

import faulthandler
import math
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from types import FrameType

# What an interrupted handler gets to unwind in, before its process is given up.
GRACE_SECONDS = 5
_TICK = 0.05
_STANDARD_ERROR = 2


class Overrun(BaseException):
    """Raised inside a handler. Not an Exception, so that its own retry loop doesn't swallow it."""


class Watchdog:
    """Watches the main thread, which is where Celery's prefork and solo pools run tasks."""

    def __init__(self) -> None:
        # Whether the last call overran, and whether that was because the database had stopped answering.
        self.fired = False
        self.database_stalled = False
        self._deadline = math.inf
        self._interrupt_statement: Callable[[], bool] = bool
        self._firing = threading.Lock()
        self._on_duty = threading.Event()
        signal.signal(signal.SIGALRM, self._raise_overrun)
        threading.Thread(target=self._patrol, name="watchdog", daemon=True).start()

    @contextmanager
    def on_duty(self, seconds: float, interrupt_statement: Callable[[], bool]) -> Iterator[None]:
        """Around a transaction's calls, which may take `seconds` in all."""
        self._interrupt_statement = interrupt_statement
        self._on_duty.set()
        # This timer is in C, so it ends even a handler that never lets go of the interpreter.
        faulthandler.dump_traceback_later(seconds + GRACE_SECONDS, exit=True, file=_STANDARD_ERROR)
        try:
            yield
        finally:
            faulthandler.cancel_dump_traceback_later()
            self._on_duty.clear()

    def call(self, seconds: float, function: Callable[[], object]) -> None:
        self.fired = self.database_stalled = False
        try:
            self._deadline = time.monotonic() + seconds
            function()
        finally:
            # Once this is past, no interruption is on its way to hit whatever runs next.
            with self._firing:
                self._deadline = math.inf

    def _patrol(self) -> None:
        while self._on_duty.wait():
            time.sleep(_TICK)
            with self._firing:
                if time.monotonic() > self._deadline:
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
