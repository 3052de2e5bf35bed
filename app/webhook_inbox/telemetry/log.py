"""One JSON object a line, on standard output. Never a secret, a signature or a payload."""

import json
import os
import select
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any

import msgspec


def log(kind: str, **fields: Any) -> None:
    log_each(kind, [fields])


def log_each(kind: str, entries: Iterable[dict[str, Any]]) -> None:
    head = {"time": datetime.now(UTC), "log": kind}
    chunk = b""
    for fields in entries:
        line = msgspec.json.encode(head | fields)
        if not line.isascii():
            # Escaped, a sender's text can't steer a terminal or break the line.
            line = json.dumps(json.loads(line), separators=(",", ":")).encode()
        # Processes share the pipe, and only a write this small can't be cut in two by another's.
        if len(chunk) + len(line) >= select.PIPE_BUF:
            _write(chunk)
            chunk = b""
        chunk += line + b"\n"
    _write(chunk)


def _write(chunk: bytes) -> None:
    try:
        while chunk:
            chunk = chunk[os.write(1, chunk) :]
    except OSError:
        # A full disk or a closed pipe under the log must not stop events.
        pass
