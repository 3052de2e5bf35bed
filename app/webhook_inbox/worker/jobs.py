"""Claimed events, read from their stored bytes under today's configuration."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any

import msgspec
from msgspec import Struct, field
from sqlalchemy import Row, Text, bindparam, select

from webhook_inbox.config.file import Config
from webhook_inbox.ingest.delivery import unknown_version
from webhook_inbox.providers.content import is_compressed
from webhook_inbox.providers.source import Source
from webhook_inbox.ranks.lifecycle import Lifecycle, RankedEvent, UnknownState
from webhook_inbox.storage.database import Database, lock_key
from webhook_inbox.storage.sql import in_ids, integers
from webhook_inbox.storage.tables import SMALL_BODY, Lane, Reason, deliveries, events
from webhook_inbox.text.documents import Malformed
from webhook_inbox.worker.handlers import Handler

_BYTES_AT_ONCE = 2_000_000
_MOST_INFLATION = 200


class StoredEvent(Struct):
    """The columns of an event that the worker reads."""

    id: int
    source: str
    event_id: str
    event_type: str
    resource_id: str | None
    sent_resource_id: str | None
    spec_version: str | None
    occurred_at: datetime | None
    received_at: datetime
    delivery_id: int
    position: int | None
    handled: str | None
    lifecycle: str | None
    outcome: str | None
    previous_state: str | None
    decided_by: str | None


class Body(Struct):
    raw: bytes
    headers: dict[str, str]
    payloads: list[Any] | None = None


class Job(Struct, eq=False):
    event: StoredEvent
    lane: Lane
    failures: int
    crashes: int
    replay: bool
    force: bool
    # The configuration's, to be kept out of its error.
    secrets: frozenset[str]
    source: Source | None = None
    body: Body | None = None
    payload: Any = None
    lifecycle_name: str | None = None
    lifecycle: Lifecycle | None = None
    ranked: RankedEvent | None = None
    # The handlers whose filters the event passes. Which of them run depends on how it ranks.
    handlers: list[Handler] = field(default_factory=list)
    # The handlers that only the event's state rules out.
    state_filtered: list[Handler] = field(default_factory=list)
    quarantine: tuple[Reason, str] | None = None
    # The handlers that run the user's code in the event's transaction.
    calls: list[Handler] = field(default_factory=list)
    # The advisory lock of its resource, or of the event itself if it has none.
    lock_key: int = 0

    @property
    def resource_id(self) -> str | None:
        if self.ranked:
            return self.ranked.resource_id
        return self.event.sent_resource_id or self.event.resource_id

    @property
    def needs_confirming(self) -> bool:
        return self.source is not None and self.source.confirm is not None

    @property
    def runs_alone(self) -> bool:
        """Whether the event needs a transaction of its own."""
        return bool(self.calls) or self.needs_confirming


_EVENTS = (
    select(
        *(events.c[name] for name in StoredEvent.__struct_fields__),
        deliveries.c.headers,
        SMALL_BODY,
    )
    .outerjoin_from(events, deliveries, deliveries.c.id == events.c.delivery_id)
    .where(in_ids(events.c.id, bindparam("events", type_=Text)))
    .order_by(events.c.id)
)
_BODY = select(deliveries.c.body).where(deliveries.c.id == bindparam("id"))
_decode_headers = msgspec.json.Decoder(dict[str, str]).decode


class Reader:
    def __init__(self, database: Database, config: Config, handlers: dict[str, list[Handler]]) -> None:
        self._database = database
        self._sources = config.sources
        self._secrets = config.secrets
        self._max_crashes = config.settings.worker.max_crashes
        self._handlers = handlers
        # A batch's items span messages, and parsing it for each would cost the square of its size.
        self._last_batch: tuple[int, Body] | None = None

    def read(self, claims: Sequence[Row[Any]]) -> Iterator[list[Job]]:
        """Reads the claimed events in arrival order, in lists of about 2 MB of bodies."""
        if not claims:
            return
        claimed: dict[int, Any] = {claim[0]: claim[1:] for claim in claims}
        with self._database.read_briefly() as connection:
            found = connection.execute(_EVENTS, {"events": integers(list(claimed))}).all()
        jobs, size = [], 0
        for *columns, headers, small_body in found:
            event = StoredEvent(*columns)
            lane, failures, crashes, replay, force = claimed[event.id]
            job = Job(event, lane, failures, crashes, replay, force, self._secrets)
            if self._last_batch and self._last_batch[0] == event.delivery_id:
                job.body = self._last_batch[1]
            elif headers is not None:
                job.body = Body(
                    self._fetch(event) if small_body is None else small_body, _decode_headers(headers)
                )
                # A small compressed body may be a large one.
                size += len(job.body.raw) * (_MOST_INFLATION if is_compressed(job.body.headers) else 1)
                if event.position is not None:
                    self._last_batch = event.delivery_id, job.body
            self._interpret(job)
            job.lock_key = (
                lock_key(event.source, job.resource_id) if job.resource_id else lock_key(str(event.id))
            )
            jobs.append(job)
            if size > _BYTES_AT_ONCE:
                yield jobs
                jobs, size = [], 0
        if jobs:
            yield jobs

    def _fetch(self, event: StoredEvent) -> bytes:
        with self._database.connect() as connection:
            body: bytes = connection.execute(_BODY, {"id": event.delivery_id}).scalar_one()
        return body

    def _interpret(self, job: Job) -> None:
        if job.crashes > self._max_crashes:
            # Reading it may be what took its workers down.
            return
        job.source = source = self._sources.get(job.event.source)
        if source is None:
            return
        if not source.knows_version(job.event.spec_version):
            job.quarantine = Reason.UNKNOWN_VERSION, unknown_version(job.event.spec_version)
            return
        try:
            self._read_payload(job, source)
        except Malformed as error:
            job.quarantine = (
                Reason.UNKNOWN_STATE if isinstance(error, UnknownState) else Reason.UNREADABLE,
                str(error),
            )
        except Exception as error:
            # Anything that escaped would take the rest of its message along, every time.
            job.quarantine = Reason.UNREADABLE, f"reading it raised {type(error).__name__}"

    def _read_payload(self, job: Job, source: Source) -> None:
        event, body = job.event, job.body
        if body is None:
            raise Malformed("its body has been pruned")
        if body.payloads is None:
            body.payloads = source.payloads(body.raw, body.headers)
        if (event.position or 0) >= len(body.payloads):
            raise Malformed("the source no longer reads its body as the same batch")
        job.payload = body.payloads[event.position or 0]
        sent_resource_id = job.resource_id
        for name, lifecycle in source.lifecycles.items():
            if ranked := lifecycle.read(
                job.payload, event.event_id, event.event_type, sent_resource_id, event.occurred_at
            ):
                job.lifecycle_name, job.lifecycle, job.ranked = name, lifecycle, ranked
                break
        for handler in self._handlers[source.name]:
            if handler.wants(event.event_type, job.lifecycle_name, job.payload):
                (job.handlers if _may_run(handler, job) else job.state_filtered).append(handler)
        job.calls = [handler for handler in job.handlers if handler.settings.is_in_transaction]


def _may_run(handler: Handler, job: Job) -> bool:
    """Whether its `states` allow it. Events that no handler may run for share a transaction."""
    if job.replay or job.ranked is None or job.lifecycle_name is None:
        # A replay goes by the resource's state, which isn't known yet.
        return True
    return handler.wants_state(job.lifecycle_name, job.ranked.rank_key.state)
