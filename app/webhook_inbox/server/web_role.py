"""Tunes a gunicorn worker of the stand-alone service. None of this is done to a host application."""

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
        event.listen(inbox.database.engine, "connect", _enable_disconnect_check)
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, _OPEN_FILES)), hard))
    Tracing("web")
    # Objects that exist by now are never freed, so the garbage collector can skip them.
    gc.freeze()
    # Collect rarely, or each pass would walk all the requests that are waiting for their commit.
    gc.set_threshold(20_000)
    return Heartbeat(inbox.database, "web")


def _enable_disconnect_check(connection: Any, _record: object) -> None:
    """Makes PostgreSQL end a query that waits for a lock once we hang up. Such queries would pile up."""
    with connection, connection.cursor() as cursor:
        cursor.execute("SET client_connection_check_interval = '1s'")


def _wait_cooperatively(connection: Any) -> None:
    while (state := connection.poll()) != extensions.POLL_OK:
        wait = wait_read if state == extensions.POLL_READ else wait_write
        try:
            wait(connection.fileno(), _SILENCE_SECONDS)
        except TimeoutError:
            raise OperationalError(f"the database was silent for {_SILENCE_SECONDS} s") from None
