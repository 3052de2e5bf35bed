"""Readies a gunicorn worker process."""

import gc
import resource
from contextlib import suppress
from typing import Any

from flask import Flask
from gevent.monkey import is_module_patched
from gevent.socket import wait_read, wait_write
from psycopg2 import OperationalError, extensions
from sqlalchemy import event

from webhook_inbox.inbox import Inbox
from webhook_inbox.telemetry.heartbeat import Heartbeat
from webhook_inbox.telemetry.tracing import Tracing

# A frozen server trips none of PostgreSQL's or TCP's own timeouts.
_SILENCE_SECONDS = 5
_OPEN_FILES = 8192


def start(app: Flask) -> Heartbeat:
    """Raises ConfigError now, rather than at the first delivery."""
    inbox: Inbox = app.extensions["inbox"]
    _ = inbox.config
    if is_module_patched("socket"):
        extensions.set_wait_callback(_wait_cooperatively)
    if inbox.database.engine.dialect.name == "postgresql":
        event.listen(inbox.database.engine, "connect", _ask_to_be_checked)
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, _OPEN_FILES)), hard))
    Tracing("web")
    # What exists by now lives for good, and collections needn't keep walking it.
    gc.freeze()
    # Nor the requests that are only waiting for their commit.
    gc.set_threshold(20_000)
    return Heartbeat(inbox.database, "web")


def _ask_to_be_checked(connection: Any, _record: object) -> None:
    """Otherwise each connection that we give up on behind a lock stays, until the server has none left."""
    with connection, connection.cursor() as cursor:
        cursor.execute("SET client_connection_check_interval = '1s'")


def _wait_cooperatively(connection: Any) -> None:
    while (state := connection.poll()) != extensions.POLL_OK:
        wait = wait_read if state == extensions.POLL_READ else wait_write
        try:
            wait(connection.fileno(), _SILENCE_SECONDS)
        except TimeoutError:
            raise OperationalError(f"the database was silent for {_SILENCE_SECONDS} s") from None
