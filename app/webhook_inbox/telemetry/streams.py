"""Standard output and standard error that never make their writer wait, whatever their reader does."""

import atexit
import io
import os
import select
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from gevent.monkey import get_original

# For each stream of each process: about 30,000 log lines.
BUFFER_BYTES = 8 * 2**20
# At exit, a reader that takes nothing for this long is given up on.
_PATIENCE_SECONDS = 2
# Lines gather for this long, since waking the thread for each would cost more than writing it.
_PAUSE_SECONDS = 0.01

# gevent's versions would run the writer on the event loop, where a blocked write stops everything.
_start_thread = get_original("_thread", "start_new_thread")
_Queue = get_original("queue", "SimpleQueue")
_sleep = get_original("time", "sleep")
_write = get_original("os", "write")

_outputs: list["BufferedOutput"] = []


def buffer_standard_streams(report_dropped: Callable[[int], bytes]) -> "BufferedOutput":
    """Replaces `sys.stdout` and `sys.stderr`, so that tracebacks and handlers' prints can't block either.

    Returns the buffer of standard output.
    """
    if not _outputs:
        _outputs.extend(BufferedOutput(descriptor, report_dropped) for descriptor in (1, 2))
        sys.stdout, sys.stderr = (output.text for output in _outputs)
        atexit.register(drain)
    return _outputs[0]


def drain() -> None:
    """Waits until the buffers are written. A process that ends without exit hooks must call this itself."""
    for output in _outputs:
        output.drain()


class BufferedOutput(io.RawIOBase):
    """A thread writes to the file descriptor. What doesn't fit in the buffer is dropped, and counted."""

    def __init__(self, descriptor: int, report_dropped: Callable[[int], bytes]) -> None:
        self.name = descriptor
        self._report_dropped = report_dropped
        self.text = io.TextIOWrapper(self, "utf-8", "backslashreplace", line_buffering=True)
        self._start()
        # A fork has no writing thread, and must not repeat its parent's lines.
        os.register_at_fork(after_in_child=self._start)

    def _start(self) -> None:
        # It takes no lock that a signal handler, a greenlet or a fork could find held.
        self._queue = _Queue()
        self._bytes_in = self._bytes_out = 0
        self._lines_dropped = self._lines_reported = 0
        _start_thread(self._run, ())

    def fileno(self) -> int:
        return self.name

    def isatty(self) -> bool:
        return os.isatty(self.name)

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        data = bytes(data)
        size = len(data)
        if self._bytes_in - self._bytes_out < BUFFER_BYTES:
            self._bytes_in += size
            self._queue.put(data)
        else:
            lines = data.count(b"\n")
            self._lines_dropped += lines
        return size

    def drain(self) -> None:
        # The user's code may have closed it.
        with suppress(ValueError):
            self.text.flush()
        waited, written = 0.0, self._bytes_out
        while self._bytes_out < self._bytes_in and waited < _PATIENCE_SECONDS:
            _sleep(_PAUSE_SECONDS)
            waited = waited + _PAUSE_SECONDS if written == self._bytes_out else 0
            written = self._bytes_out

    def _run(self) -> None:
        # Signals are for the main thread, which may be waiting for one.
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        while True:
            chunk = self._queue.get()
            for _ in range(self._queue.qsize()):
                line = self._queue.get()
                # Processes share the pipe, and only a write this small can't be cut in two by another's.
                if len(chunk) + len(line) > select.PIPE_BUF:
                    self._send(chunk)
                    chunk = b""
                chunk += line
            self._send(chunk)
            _sleep(_PAUSE_SECONDS)

    def _send(self, chunk: bytes) -> None:
        if not self._write_all(chunk):
            lines = chunk.count(b"\n")
            self._lines_dropped += lines
        elif (lines := self._lines_dropped - self._lines_reported) and self._write_all(
            self._report_dropped(lines)
        ):
            self._lines_reported += lines
        self._bytes_out += len(chunk)

    def _write_all(self, data: bytes) -> bool:
        """False if the disk is full, or the reader has gone."""
        while data:
            try:
                data = data[_write(self.name, data) :]
            except BlockingIOError:
                # Whoever started us made the pipe non-blocking.
                _sleep(_PAUSE_SECONDS)
            except OSError:
                return False
        return True
