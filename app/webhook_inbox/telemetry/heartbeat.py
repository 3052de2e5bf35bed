"""A thread in each process that reports its counts, and that it is alive."""

import itertools
import os
import socket
import threading
from contextlib import suppress

from sqlalchemy import delete, true
from sqlalchemy.exc import SQLAlchemyError

from webhook_inbox.storage.database import Busy, Database
from webhook_inbox.storage.greenlets import run_blocking
from webhook_inbox.storage.sql import NOW, insert_json_rows, rows
from webhook_inbox.storage.tables import heartbeats
from webhook_inbox.telemetry import counters

HEARTBEAT_SECONDS = 5

_BEAT = insert_json_rows(
    heartbeats.c.role, heartbeats.c.process, seen_at=NOW, knows_renames=true()
).on_conflict_do_update(
    index_elements=list(heartbeats.primary_key), set_={"seen_at": NOW, "knows_renames": true()}
)


class Heartbeat:
    def __init__(self, database: Database, role: str) -> None:
        self._database = database
        self._identity = {"role": role, "process": f"{socket.gethostname()}:{os.getpid()}"}
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="heartbeat", daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        self._thread.join(2)

    def _run(self) -> None:
        # An outage is reported by those whose work it stops; counts wait in memory until it ends.
        for second in itertools.count():
            run_blocking(self._report, second)
            if self._stopping.wait(1):
                break
        run_blocking(self._sign_off)

    def _report(self, second: int) -> None:
        with suppress(SQLAlchemyError, Busy):
            counters.flush(self._database)
            if second % HEARTBEAT_SECONDS == 0:
                with self._database.write_briefly(patience=0.5) as connection:
                    connection.execute(_BEAT, rows([self._identity]))

    def _sign_off(self) -> None:
        with suppress(SQLAlchemyError, Busy):
            counters.flush(self._database)
            with self._database.write_briefly(patience=0.5) as connection:
                connection.execute(delete(heartbeats).filter_by(**self._identity))
