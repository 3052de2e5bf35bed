"""The log: one JSON object a line. Never a secret, a signature or a payload.

Lines go to the `webhook_inbox` logger, for a host application to route. Our own roles call
`log_to_standard_output`.
"""

import json
import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from io import StringIO
from typing import TYPE_CHECKING, Any

import msgspec

if TYPE_CHECKING:
    from webhook_inbox.telemetry.streams import BufferedOutput

logger = logging.getLogger("webhook_inbox")

_RESULT_LEVELS: dict[object, int] = {
    "dead": logging.ERROR,
    **dict.fromkeys(("failed", "quarantined", "refused", "wrong_token"), logging.WARNING),
}
_output: "BufferedOutput | None" = None


def log(kind: str, **fields: Any) -> None:
    log_each(kind, [fields])


def log_each(kind: str, entries: Iterable[dict[str, Any]]) -> None:
    head = {"time": datetime.now(UTC), "log": kind}
    for fields in entries:
        if _output is not None:
            _output.write(_encode(head | fields) + b"\n")
        if (_output is None or logger.handlers) and logger.isEnabledFor(level := _level(kind, fields)):
            line, extra = _encode(head | fields).decode(), {"kind": kind, "fields": fields}
            _emit(logger.makeRecord(logger.name, level, __file__, 0, line, (), None, extra=extra))


def _emit(record: logging.LogRecord) -> None:
    if _output is None:
        logger.handle(record)
        return
    for handler in logger.handlers:
        # The console has the line already.
        if type(handler) is not logging.StreamHandler and record.levelno >= handler.level:
            handler.handle(record)


def log_to_standard_output() -> None:
    """For the rest of this process and its forks, which from now on never wait for their output's reader.

    The logger's own handlers still get the lines, but the root logger's don't. Our roles import the
    user's code, whose root logger is set up for its own processes, and would silence or repeat them.
    """
    global _output
    from webhook_inbox.telemetry.streams import buffer_standard_streams

    _output = buffer_standard_streams(_dropped)


@contextmanager
def captured_log() -> Iterator[StringIO]:
    """Collects the logger's lines of every level, and keeps them from the root logger's handlers."""
    lines = StringIO()
    handler = logging.StreamHandler(lines)
    level, propagate, disabled = logger.level, logger.propagate, logger.disabled
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    logger.propagate = logger.disabled = False
    try:
        yield lines
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
        logger.propagate, logger.disabled = propagate, disabled


def _dropped(lines: int) -> bytes:
    fields = {"error": "the output was not read in time", "dropped_lines": lines}
    return _encode({"time": datetime.now(UTC), "log": "error"} | fields) + b"\n"


def _level(kind: str, fields: dict[str, Any]) -> int:
    if kind == "error":
        return logging.ERROR
    usual = logging.WARNING if fields.get("error") or fields.get("quarantined") else logging.INFO
    return _RESULT_LEVELS.get(fields.get("result"), usual)


def _encode(fields: dict[str, Any]) -> bytes:
    line = msgspec.json.encode(fields)
    # Escaped, a sender's text can't steer a terminal or break the line.
    return line if line.isascii() else json.dumps(json.loads(line), separators=(",", ":")).encode()
