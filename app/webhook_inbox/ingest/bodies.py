"""Reads a request's body whole or not at all, within a time limit and a bound on memory."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from tempfile import SpooledTemporaryFile
from typing import IO, Protocol

from webhook_inbox.providers.delivery import Refused
from webhook_inbox.storage.greenlets import time_limit

READ_SECONDS = 30
# A larger body waits on disk until it is complete and there is room for it in memory.
SMALL_BYTES = 32_768
_CHUNK_BYTES = 65_536
_BUDGET_BYTES = 6_000_000
_WAIT_SECONDS = 20


class Readable(Protocol):
    def read(self, size: int, /) -> bytes: ...


class _TooSlow(Exception):
    """Not a TimeoutError, which Werkzeug and Django would take for a lost connection."""


def read_small(body: Readable, length: int) -> bytes:
    chunks: list[bytes] = []
    _copy(body, chunks.append, length, length)
    return b"".join(chunks)


@contextmanager
def spooled(body: Readable, length: int | None, limit: int) -> Iterator[tuple[IO[bytes], int]]:
    """Copies the whole body to a temporary file, and gives that file and its size."""
    with SpooledTemporaryFile(SMALL_BYTES) as spool:
        try:
            size = _copy(body, spool.write, length, limit)
            spool.seek(0)
        except OSError:
            raise Refused(503, "unavailable", "there is no room for the body on disk") from None
        yield spool, size


def too_large(limit: int) -> Refused:
    return Refused(413, "too_large", f"the body is larger than {limit} bytes")


def _copy(body: Readable, write: Callable[[bytes], object], length: int | None, limit: int) -> int:
    """Never asks for more than `length`, since some servers would wait for it. Returns the size."""
    size, end = 0, limit + 1 if length is None else length
    deadline = time.monotonic() + READ_SECONDS
    while size < end and (chunk := _read(body, min(end - size, _CHUNK_BYTES), deadline)):
        write(chunk)
        size += len(chunk)
    if size > limit:
        raise too_large(limit)
    if length is not None and size != length:
        raise _incomplete()
    return size


def _read(body: Readable, size: int, deadline: float) -> bytes:
    try:
        if (seconds := deadline - time.monotonic()) <= 0:
            raise _TooSlow
        with time_limit(seconds, _TooSlow):
            return body.read(size)
    except _TooSlow:
        raise Refused(408, "timeout", f"the body did not arrive within {READ_SECONDS} s") from None
    except Exception:
        # Each server and framework has its own exceptions for a broken chunk or a lost connection.
        raise _incomplete() from None


def _incomplete() -> Refused:
    return Refused(400, "incomplete_body", "the body was cut short, or its chunks are malformed")


class MemoryBudget:
    """Limits the memory that large bodies take together. A body over the whole budget is let in alone."""

    def __init__(self) -> None:
        self._used = 0
        self._changed = threading.Condition()

    @contextmanager
    def take(self, size: int, should_give_up: Callable[[], bool]) -> Iterator[None]:
        deadline = time.monotonic() + _WAIT_SECONDS
        with self._changed:
            while size > SMALL_BYTES and self._used and self._used + size > _BUDGET_BYTES:
                if not self._changed.wait(deadline - time.monotonic()) or should_give_up():
                    raise Refused(503, "unavailable", "too many large deliveries are waiting")
            self._used += size
        try:
            yield
        finally:
            with self._changed:
                self._used -= size
                self._changed.notify_all()
