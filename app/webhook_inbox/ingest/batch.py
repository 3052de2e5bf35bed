"""Sorts a group of deliveries' events into new events, duplicates and twins, and writes what is new.

It reads first, so a duplicate takes no lock and waits for no handler. If another process inserts one of
the same keys between the read and the write, the transaction is rolled back and the group is tried again.
"""

import time
from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec import Struct
from sqlalchemy import (
    Connection,
    Integer,
    LargeBinary,
    Text,
    and_,
    bindparam,
    column,
    delete,
    func,
    literal_column,
    select,
    true,
    update,
)
from sqlalchemy.dialects.postgresql import insert

from webhook_inbox.ingest.delivery import IngestResult, VerifiedDelivery, event_row
from webhook_inbox.providers.delivery import Item
from webhook_inbox.storage import outbox
from webhook_inbox.storage.database import Busy
from webhook_inbox.storage.sql import insert_json_rows, json_rows, one_of, rows
from webhook_inbox.storage.tables import (
    REPLACEABLE,
    Status,
    actions,
    attempts,
    deliveries,
    events,
    fingerprints,
)

_NEW, _DUPLICATE, _DIFFERENT = IngestResult(True), IngestResult(False), IngestResult(False, differs=True)
_CONTESTED = IngestResult(False, differs=True, is_contested=True)

Key = tuple[str, str]

_IDS = json_rows(events.c.source, events.c.event_id)
_FIND_EVENTS = select(
    events.c.source,
    events.c.event_id,
    func.coalesce(events.c.item_sha256, events.c.body_sha256),
    events.c.reason,
    events.c.status,
).where(*(one_of(events.c[key.name], select(key).scalar_subquery()) for key in _IDS.c))
# The read also sets the transaction's limits, which saves a round trip. PostgreSQL runs this subquery
# first, whether or not any row matches.
_SET_LIMITS = select(
    func.set_config(literal_column("'lock_timeout'"), bindparam("lock_ms", type_=Text), true(), type_=Text)
    + func.set_config(
        literal_column("'idle_in_transaction_session_timeout'"), bindparam("idle_ms", type_=Text), true()
    )
)
_FIRST_READS = {
    "postgresql": _FIND_EVENTS.where(_SET_LIMITS.scalar_subquery().is_not(None)),
    "sqlite": _FIND_EVENTS,
}
_WANTED = json_rows(fingerprints.c.source, fingerprints.c.fingerprint)
_FIND_OWNERS = select(fingerprints.c.source, fingerprints.c.fingerprint, fingerprints.c.event_id).join_from(
    _WANTED,
    fingerprints,
    and_(fingerprints.c.source == _WANTED.c.source, fingerprints.c.fingerprint == _WANTED.c.fingerprint),
)

_RECEIVED_COLUMNS = list(events.c)[1 : list(events.c).index(events.c.processed_at)]
_ADD_EVENTS = (
    insert_json_rows(*_RECEIVED_COLUMNS)
    .on_conflict_do_nothing()
    .returning(events.c.id, events.c.source, events.c.status)
)
# The bodies travel end to end in one binary parameter. As JSON, the database would scan each three times.
_SLICES = json_rows(deliveries.c.id, deliveries.c.headers, column("start", Integer), column("size", Integer))
# SQLite gives NULL for a slice of no bytes at all.
_BODY = func.coalesce(
    func.substr(bindparam("bodies", type_=LargeBinary), _SLICES.c.start, _SLICES.c.size), b""
)
_ADD_DELIVERIES = (
    insert(deliveries)
    .from_select(["id", "headers", "body"], select(_SLICES.c.id, _SLICES.c.headers, _BODY).where(true()))
    .on_conflict_do_nothing()
)
_ADD_FINGERPRINTS = insert_json_rows(*fingerprints.c).on_conflict_do_nothing()


class _ExistingEvent(Struct):
    """The row under an event ID, stored already or about to be."""

    content_sha256: str
    reason: str | None
    status: str


class IngestBatch:
    def __init__(
        self,
        connection: Connection,
        group: Sequence[VerifiedDelivery],
        lock_seconds: float = 0,
        idle_seconds: float = 0,
    ) -> None:
        """On PostgreSQL, the transaction fails if it waits longer for a lock, or for us. 0 is no limit."""
        self._connection = connection
        self._limits = {
            "lock_ms": str(round(lock_seconds * 1000)),
            "idle_ms": str(round(idle_seconds * 1000)),
        }
        self._existing: dict[Key, _ExistingEvent] = {}
        # The ID of the event that each fingerprint first came with.
        self._owners: dict[Key, str] = {}
        self._events: dict[Key, dict[str, Any]] = {}
        self._replacements: list[dict[str, Any]] = []
        self._fingerprints: list[dict[str, Any]] = []
        self._deliveries: dict[int, VerifiedDelivery] = {}
        self._unsaved: set[Key] = set()
        # The deliveries whose results hold only once `write` is committed. The rest are plain duplicates.
        self.awaiting_commit: set[VerifiedDelivery] = set()

        self._read(group)
        first_id = time.time_ns()
        self.results = [self._classify(delivery, first_id + index) for index, delivery in enumerate(group)]

    def _read(self, group: Sequence[VerifiedDelivery]) -> None:
        keys = [
            {"source": delivery.source.name, "event_id": item.event_id, "fingerprint": item.fingerprint}
            for delivery in group
            for item in delivery.verified.items
        ]
        read = _FIRST_READS[self._connection.dialect.name]
        for source, event_id, *existing in self._connection.execute(read, rows(keys) | self._limits):
            self._existing[source, event_id] = _ExistingEvent(*existing)
        if fingerprinted := [key for key in keys if key["fingerprint"]]:
            for source, fingerprint, event_id in self._connection.execute(_FIND_OWNERS, rows(fingerprinted)):
                self._owners[source, fingerprint] = event_id

    def _classify(self, delivery: VerifiedDelivery, delivery_id: int) -> list[IngestResult]:
        results = [self._classify_item(delivery, item, delivery_id) for item in delivery.verified.items]
        if any(result.is_new for result in results):
            self._deliveries[delivery_id] = delivery
        return results

    def _classify_item(self, delivery: VerifiedDelivery, item: Item, delivery_id: int) -> IngestResult:
        source = delivery.source.name
        key = source, item.event_id
        owner = self._owners.get((source, item.fingerprint)) if item.fingerprint else None
        twin_of = owner if owner != item.event_id else None
        existing = self._existing.get(key)

        if existing is None or (
            existing.reason in REPLACEABLE and twin_of is None and not delivery.verified.late
        ):
            row = event_row(delivery, item, delivery_id, twin_of)
            if existing is None or key in self._events:
                self._events[key] = row
            else:
                self._replacements.append(row)
            reason = row.get("reason")
            self._existing[key] = _ExistingEvent(item.content_sha256, reason, row["status"])
            self._unsaved.add(key)
            result = IngestResult(True, reason) if reason else _NEW
        elif existing.content_sha256 == item.content_sha256:
            result = _DUPLICATE
        else:
            is_in_doubt = delivery.source.confirm and existing.status in (Status.RECEIVED, Status.FAILED)
            result = _CONTESTED if is_in_doubt else _DIFFERENT

        # A retry is signed anew, so it has a fingerprint of its own, and could be captured too.
        if item.fingerprint and owner is None:
            self._owners[source, item.fingerprint] = item.event_id
            self._fingerprints.append(
                {
                    "source": source,
                    "fingerprint": item.fingerprint,
                    "event_id": item.event_id,
                    "signed_at": delivery.verified.signed_at,
                }
            )
            self.awaiting_commit.add(delivery)
        if key in self._unsaved:
            self.awaiting_commit.add(delivery)
        return result

    def write(self) -> None:
        """Raises Busy if another process got to one of the keys first."""
        self._fingerprints.sort(key=lambda row: (row["source"], row["fingerprint"]))
        if fingerprint_rows := self._fingerprints:
            inserted = self._connection.execute(_ADD_FINGERPRINTS, rows(fingerprint_rows))
            _expect(len(fingerprint_rows), inserted.rowcount)
        if self._deliveries:
            self._add_deliveries()
        written = [row for replacement in self._replacements for row in self._replace(replacement)]
        if self._events:
            written += self._connection.execute(_ADD_EVENTS, rows(list(self._events.values())))
        _expect(len(self._replacements) + len(self._events), len(written))
        if runnable := {event: source for event, source, status in written if status == Status.RECEIVED}:
            outbox.add(self._connection, runnable)

    def _add_deliveries(self) -> None:
        slices, start = [], 1
        for delivery_id, delivery in self._deliveries.items():
            headers = msgspec.json.encode(delivery.verified.headers).decode()
            slices.append({"id": delivery_id, "headers": headers, "start": start, "size": len(delivery.body)})
            start += len(delivery.body)
        bodies = b"".join(delivery.body for delivery in self._deliveries.values())
        inserted = self._connection.execute(_ADD_DELIVERIES, {"bodies": bodies, **rows(slices)})
        _expect(len(slices), inserted.rowcount)

    def _replace(self, row: dict[str, Any]) -> Sequence[Any]:
        """Replaces a held event. It gets a new row ID, since listings take IDs for the order of arrival."""
        old = self._connection.scalar(
            delete(events)
            .filter_by(source=row["source"], event_id=row["event_id"])
            .where(events.c.reason.in_(REPLACEABLE))
            .returning(events.c.id)
        )
        written = self._connection.execute(_ADD_EVENTS, rows([row])).all() if old else []
        for new, *_ in written:
            for history in (attempts, actions):
                self._connection.execute(update(history).filter_by(event=old).values(event=new))
        return written


def _expect(expected: int, written: int) -> None:
    if expected != written:
        raise Busy("another process stored one of these events first")
