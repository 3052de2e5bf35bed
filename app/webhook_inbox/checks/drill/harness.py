"""The real receiver and worker, around a copy of a source that has its own keys, handlers and database."""

import itertools
import json
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from io import StringIO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import quote

from flask import Flask
from sqlalchemy import Table, func, select, text
from sqlalchemy.orm import Session

from webhook_inbox.checks.drill.sender import SampleSender
from webhook_inbox.config.environment import Environment
from webhook_inbox.config.file import Config, Settings
from webhook_inbox.config.handlers import HandlerSettings
from webhook_inbox.flask import blueprint
from webhook_inbox.inbox import Inbox
from webhook_inbox.ingest.receiver import Receiver
from webhook_inbox.providers.delivery import Delivery
from webhook_inbox.providers.source import Source
from webhook_inbox.storage import outbox, schema, tables
from webhook_inbox.telemetry.log import captured_log
from webhook_inbox.worker.event import Event
from webhook_inbox.worker.handlers import Handler
from webhook_inbox.worker.jobs import Reader
from webhook_inbox.worker.worker import Worker


@dataclass
class PostResult:
    status: int
    # The log's word for it: new, duplicate, or the reason it was refused or held.
    reason: str
    # How many rows it added to the events, the bodies and the outbox.
    events: int
    bodies: int
    messages: int

    @property
    def is_success(self) -> bool:
        return 200 <= self.status < 300

    @property
    def left_nothing(self) -> bool:
        return not (self.events or self.bodies or self.messages)

    def __str__(self) -> str:
        return f"{self.status} {self.reason}"


class Harness:
    def __init__(self, original: Source, folder: Path, log: StringIO) -> None:
        self.sender = SampleSender(original)
        self.source = self.sender.source()
        self._log = log
        # Each is called once, by the next handler to have written its effect.
        self.interruptions: deque[Callable[[], object]] = deque()

        inbox = Inbox(Environment(folder / "inbox.toml", f"sqlite:///{quote(str(folder / 'drill.db'))}"))
        self._sources = {self.source.name: self.source}
        inbox.config = Config(folder, Settings(sources={original.name: self.source.settings}), self._sources)
        self.database = inbox.database
        schema.upgrade(self.database)
        self.sql("CREATE TABLE effects (handler TEXT)")
        application = Flask(__name__)
        application.register_blueprint(blueprint(Receiver(lambda: inbox, telemetry=False)))
        self._client = application.test_client()
        self.worker = Worker(self.database, inbox.config)
        handlers = [self._handler(on) for on in ("event", "transition", "first")]
        self.worker.reader = Reader(self.database, inbox.config, {original.name: handlers})

    def _handler(self, on: Any) -> Handler:
        settings = HandlerSettings.model_construct(sources=[self.source.name], on=on, call="drill")
        return Handler(on, settings, partial(self._have_effect, on), None)

    def _have_effect(self, handler: str, _event: Event, session: Session) -> None:
        session.execute(text("INSERT INTO effects VALUES (:handler)"), {"handler": handler})
        if self.interruptions:
            self.interruptions.popleft()()

    def serve(self, source: Source) -> None:
        """Serves this source beside the copy, or in its place if their names are the same."""
        self._sources[source.name] = source

    def reset(self) -> None:
        self.serve(self.source)
        self.interruptions.clear()
        self.sql("DROP TRIGGER IF EXISTS failing")
        for name in ("effects", *tables.metadata.tables):
            self.sql(f"DELETE FROM {name}")

    def post(self, delivery: Delivery, to: Source | None = None) -> PostResult:
        counted = (tables.events, tables.deliveries, tables.outbox)
        before, logged = [*map(self.count, counted)], len(self.logged())
        status = self._client.post(
            f"/webhooks/{(to or self.source).name}",
            data=delivery.body,
            headers=delivery.headers,
            environ_overrides={"QUERY_STRING": delivery.query},
        ).status_code
        lines = [line for line in self.logged()[logged:].splitlines() if b'"log":"delivery"' in line]
        line = json.loads(lines[-1]) if lines else {}
        reason = line.get("reason") or line.get("quarantined") or line.get("result", "not logged")
        return PostResult(
            status, reason, *(self.count(table) - n for table, n in zip(counted, before, strict=True))
        )

    def work(self) -> None:
        """Gives each waiting event one attempt, without the wait before a retry."""
        with self.database.write() as connection:
            connection.execute(tables.outbox.update().values(due_at=datetime.fromtimestamp(time.time() - 1)))
            leased = [outbox.lease(connection, lane, [self.source.name], 100) for lane in tables.Lane]
        for row in itertools.chain(*leased):
            self.worker.process([row.event])

    def count(self, table: Table) -> int:
        with self.database.connect() as connection:
            return connection.execute(select(func.count()).select_from(table)).scalar_one()

    def receipts(self, column: str) -> list[Any]:
        with self.database.connect() as connection:
            return list(connection.scalars(select(tables.events.c[column]).order_by(tables.events.c.id)))

    def effects(self, handler: str) -> int:
        with self.database.connect() as connection:
            return list(connection.scalars(text("SELECT handler FROM effects"))).count(handler)

    def sql(self, statement: str) -> None:
        with self.database.write() as connection:
            connection.exec_driver_sql(statement)

    def logged(self) -> bytes:
        return self._log.getvalue().encode()


@contextmanager
def throwaway(original: Source) -> Iterator[Harness]:
    with TemporaryDirectory(prefix="inbox-drill-") as folder, captured_log() as log:
        harness = Harness(original, Path(folder), log)
        try:
            yield harness
        finally:
            harness.worker.close()
            harness.database.engine.dispose()
