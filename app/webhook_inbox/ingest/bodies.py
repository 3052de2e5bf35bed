"""Reads a request's body whole or not at all, within a time limit and a bound on memory."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from tempfile import SpooledTemporaryFile
from typing import IO, TypeVar

import gevent
from flask import Request
from gunicorn.http.errors import ParseException
from werkzeug.exceptions import ClientDisconnected

from webhook_inbox.providers.delivery import Refused

T = TypeVar("T")

READ_SECONDS = 30
# Anything larger waits on disk until it is complete and there is room for it in memory.
SMALL_BYTES = 32_768
_BUDGET_BYTES = 6_000_000
_WAIT_SECONDS = 20


def read_small(request: Request, length: int) -> bytes:
    body = _in_time(request.get_data)
    if len(body) != length:
        raise _incomplete()
    return body


@contextmanager
def spooled(request: Request, length: int | None, limit: int) -> Iterator[int]:
    """Takes in the whole body, for `request.get_data()` to read later. Gives its size."""
    with SpooledTemporaryFile(SMALL_BYTES) as spool:
        size = _in_time(lambda: _copy(request.stream, spool, limit))
        if length is not None and size != length:
            raise _incomplete()
        spool.seek(0)
        request.stream = spool
        yield size


def too_large(limit: int) -> Refused:
    return Refused(413, "too_large", f"the body is larger than {limit} bytes")


def _copy(stream: IO[bytes], spool: IO[bytes], limit: int) -> int:
    while chunk := stream.read(65_536):
        spool.write(chunk)
        if spool.tell() > limit:
            raise too_large(limit)
    return spool.tell()


def _in_time(read: Callable[[], T]) -> T:
    try:
        with gevent.Timeout(READ_SECONDS, TimeoutError):
            return read()
    except TimeoutError:
        raise Refused(408, "timeout", f"the body did not arrive within {READ_SECONDS} s") from None
    except (OSError, ClientDisconnected, ParseException, ValueError) as error:
        if isinstance(error, OSError) and error.errno and not isinstance(error, ConnectionError):
            raise Refused(503, "unavailable", "there is no room for the body on disk") from None
        raise _incomplete() from None


def _incomplete() -> Refused:
    return Refused(400, "incomplete_body", "the body was cut short, or its chunks are malformed")


class MemoryBudget:
    """Memory for large bodies. One larger than all of it is let in alone."""

    def __init__(self) -> None:
        self._used = 0
        self._changed = threading.Condition()

    @contextmanager
    def take(self, size: int, is_hopeless: Callable[[], bool]) -> Iterator[None]:
        deadline = time.monotonic() + _WAIT_SECONDS
        with self._changed:
            while size > SMALL_BYTES and self._used and self._used + size > _BUDGET_BYTES:
                if not self._changed.wait(deadline - time.monotonic()) or is_hopeless():
                    raise Refused(503, "unavailable", "too many large deliveries are waiting")
            self._used += size
        try:
            yield
        finally:
            with self._changed:
                self._used -= size
                self._changed.notify_all()
