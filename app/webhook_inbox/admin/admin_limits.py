"""Operators share a process with deliveries, and one event loop. This keeps them out of the way."""

import pickle
import subprocess
import sys
import threading
import time
from functools import cached_property
from typing import Any, cast

from flask import Flask, current_app, g, request
from simplejson import RawJSON
from sqlalchemy import event
from werkzeug.exceptions import ServiceUnavailable
from werkzeug.local import LocalProxy

from webhook_inbox.config.file import Config
from webhook_inbox.inbox import Inbox
from webhook_inbox.operations import events
from webhook_inbox.operations.events import Record
from webhook_inbox.operations.payloads import LARGEST_BODY as LARGEST_BODY
from webhook_inbox.storage.database import Database
from webhook_inbox.storage.sqlite import SQLite

AT_ONCE = 2
_WAIT_SECONDS = 10
# About a millisecond of SQLite's work.
_INSTRUCTIONS = 20_000
_TURN_SECONDS = 0.003

inbox = cast(Inbox, LocalProxy(lambda: current_app.extensions["inbox"]))


class AdminInbox(Inbox):
    """The running configuration, with database connections of its own."""

    def __init__(self, running: Inbox) -> None:
        super().__init__(running.environment)
        self._running = running
        self._yielded_at = 0.0

    @cached_property
    def config_without_secrets(self) -> Config:
        return self._running.config

    @cached_property
    def database(self) -> Database:
        database = self._running.open_database()
        if isinstance(database, SQLite):
            event.listen(database.engine, "connect", self._make_cooperative)
        return database

    def _make_cooperative(self, driver: Any, _record: Any) -> None:
        # SQLite's queries run in this thread, and would otherwise keep the loop until they end.
        driver.set_progress_handler(self._yield, _INSTRUCTIONS)

    def _yield(self) -> None:
        if time.monotonic() - self._yielded_at > _TURN_SECONDS:
            time.sleep(0.0005)
            self._yielded_at = time.monotonic()


class RequestLimiter:
    """Lets only a few authenticated requests run at once."""

    def __init__(self, admin: Flask) -> None:
        self._free = threading.BoundedSemaphore(AT_ONCE)
        admin.before_request(self._take)
        admin.teardown_request(self._give_back)

    def _take(self) -> None:
        if "operator" in g:
            # A slow client must not hold a turn while its body arrives.
            request.get_data()
            g.has_turn = self._free.acquire(timeout=_WAIT_SECONDS)
            if not g.has_turn:
                raise ServiceUnavailable("too many operators' requests are running", retry_after=5)

    def _give_back(self, _error: BaseException | None) -> None:
        if g.pop("has_turn", False):
            self._free.release()


def show(row: int) -> Record:
    """As `events.show`. A large body is parsed by another process, and passed on as JSON text."""
    record = events.show(inbox, row, largest=LARGEST_BODY)
    if "payload" in record:
        return record
    record = events.show(inbox, row, reveal=True, largest=0)
    config = inbox.config_without_secrets
    source = config.sources.get(record["source"])
    setup = source and (source.name, source.settings, source.profile)
    task = pickle.dumps((setup, config.secrets, record, events.body_of(inbox.database, row)))
    command = [sys.executable, "-P", "-m", "webhook_inbox.admin.large_payload"]
    try:
        done = subprocess.run(command, input=task, capture_output=True, timeout=60, check=True)
    except (subprocess.SubprocessError, OSError):
        raise ServiceUnavailable("the payload could not be read here; try `webhook-inbox show`") from None
    shown: Record = pickle.loads(done.stdout)
    return shown | {name: RawJSON(shown[name]) for name in ("payload", "raw_payload")}
