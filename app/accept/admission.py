"""Sorts a group of arrivals into new events, duplicates and twins, and writes what is new.

It reads first, so a duplicate takes no lock and waits for no handler. The unique keys have the last
word: if another process wrote one in between, nothing is kept, and the group is sorted again.
"""

import time
from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec import Struct
from sqlalchemy import Connection, and_, delete, func, select, update
from sqlalchemy.dialects.postgresql import insert

from app.accept.arrival import Arrival, Receipt, event_row
from app.providers.delivery import Item
from app.storage import outbox
from app.storage.database import Busy
from app.storage.sql import given, insert_given, one_of, rows
from app.storage.tables import Reason, Status, actions, attempts, deliveries, events, fingerprints

# Anyone who has captured a delivery can cause these rows, so they must not keep the real event out.
_YIELDING = (Reason.TWIN, Reason.LATE, Reason.UNCONFIRMED)
_NEW, _DUPLICATE, _DIFFERENT = Receipt(True), Receipt(False), Receipt(False, differs=True)
_CONTESTED = Receipt(False, differs=True, is_contested=True)

Key = tuple[str, str]

_IDS = given(events.c.source, events.c.event_id)
_STORED = select(
    events.c.source,
    events.c.event_id,
    func.coalesce(events.c.item_sha256, events.c.body_sha256),
    events.c.reason,
    events.c.status,
).where(*(one_of(events.c[key.name], select(key).scalar_subquery()) for key in _IDS.c))
_PRINTS = given(fingerprints.c.source, fingerprints.c.fingerprint)
_OWNERS = select(fingerprints.c.source, fingerprints.c.fingerprint, fingerprints.c.event_id).join_from(
    _PRINTS,
    fingerprints,
    and_(fingerprints.c.source == _PRINTS.c.source, fingerprints.c.fingerprint == _PRINTS.c.fingerprint),
)

_RECEIPT_COLUMNS = list(events.c)[1 : list(events.c).index(events.c.processed_at)]
_ADD_EVENTS = (
    insert_given(*_RECEIPT_COLUMNS)
    .on_conflict_do_nothing()
    .returning(events.c.id, events.c.source, events.c.status)
)
# Not as JSON, which would have the database read through every body three times.
_ADD_DELIVERIES = insert(deliveries).on_conflict_do_nothing().returning(deliveries.c.id)
_ADD_FINGERPRINTS = insert_given(*fingerprints.c).on_conflict_do_nothing()


class _Holder(Struct):
    """The row under an event ID, stored already or about to be."""

    content_sha256: str
    reason: str | None
    status: str


class Admission:
    def __init__(self, connection: Connection, arrivals: Sequence[Arrival]) -> None:
        self._connection = connection
        self._holders: dict[Key, _Holder] = {}
        self._owners: dict[Key, str] = {}
        self._events: dict[Key, dict[str, Any]] = {}
        self._replacements: list[dict[str, Any]] = []
        self._fingerprints: list[dict[str, Any]] = []
        self._deliveries: list[dict[str, Any]] = []
        self._unsaved: set[Key] = set()
        # Those whose receipts hold only once `write` is committed. The rest are plain duplicates.
        self.awaiting_commit: set[Arrival] = set()

        self._read(arrivals)
        first_id = time.time_ns()
        self.receipts = [self._admit(arrival, first_id + index) for index, arrival in enumerate(arrivals)]

    def _read(self, arrivals: Sequence[Arrival]) -> None:
        keys = [
            {"source": arrival.source.name, "event_id": item.event_id, "fingerprint": item.fingerprint}
            for arrival in arrivals
            for item in arrival.verified.items
        ]
        for source, event_id, *holder in self._connection.execute(_STORED, rows(keys)):
            self._holders[source, event_id] = _Holder(*holder)
        if unsigned := [key for key in keys if key["fingerprint"]]:
            for source, fingerprint, event_id in self._connection.execute(_OWNERS, rows(unsigned)):
                self._owners[source, fingerprint] = event_id

    def _admit(self, arrival: Arrival, delivery_id: int) -> list[Receipt]:
        receipts = [self._admit_item(arrival, item, delivery_id) for item in arrival.verified.items]
        if any(receipt.is_new for receipt in receipts):
            headers = msgspec.json.encode(arrival.verified.headers).decode()
            self._deliveries.append({"id": delivery_id, "headers": headers, "body": arrival.body})
        return receipts

    def _admit_item(self, arrival: Arrival, item: Item, delivery_id: int) -> Receipt:
        source = arrival.source.name
        key = source, item.event_id
        owner = self._owners.get((source, item.fingerprint)) if item.fingerprint else None
        twin_of = owner if owner != item.event_id else None
        holder = self._holders.get(key)

        if holder is None or (holder.reason in _YIELDING and twin_of is None and not arrival.verified.late):
            row = event_row(arrival, item, delivery_id, twin_of)
            if holder is None or key in self._events:
                self._events[key] = row
            else:
                self._replacements.append(row)
            reason = row.get("reason")
            self._holders[key] = _Holder(item.content_sha256, reason, row["status"])
            self._unsaved.add(key)
            receipt = Receipt(True, reason) if reason else _NEW
        elif holder.content_sha256 == item.content_sha256:
            receipt = _DUPLICATE
        else:
            is_in_doubt = arrival.source.confirm and holder.status in (Status.RECEIVED, Status.FAILED)
            receipt = _CONTESTED if is_in_doubt else _DIFFERENT

        # A retry is signed anew, so it has a fingerprint of its own, and could be captured too.
        if item.fingerprint and owner is None:
            self._owners[source, item.fingerprint] = item.event_id
            self._fingerprints.append(
                {
                    "source": source,
                    "fingerprint": item.fingerprint,
                    "event_id": item.event_id,
                    "signed_at": arrival.verified.signed_at,
                }
            )
            self.awaiting_commit.add(arrival)
        if key in self._unsaved:
            self.awaiting_commit.add(arrival)
        return receipt

    def write(self) -> None:
        """Raises Busy if another process got to one of the keys first."""
        self._fingerprints.sort(key=lambda row: (row["source"], row["fingerprint"]))
        if prints := self._fingerprints:
            _expect(len(prints), self._connection.execute(_ADD_FINGERPRINTS, rows(prints)).rowcount)
        if bodies := self._deliveries:
            _expect(len(bodies), len(self._connection.execute(_ADD_DELIVERIES, bodies).all()))
        written = [row for replacement in self._replacements for row in self._replace(replacement)]
        if self._events:
            written += self._connection.execute(_ADD_EVENTS, rows(list(self._events.values())))
        _expect(len(self._replacements) + len(self._events), len(written))
        if runnable := {event: source for event, source, status in written if status == Status.RECEIVED}:
            outbox.add(self._connection, runnable)

    def _replace(self, row: dict[str, Any]) -> Sequence[Any]:
        """Under a new row ID, since listings rely on IDs being in the order of arrival."""
        old = self._connection.scalar(
            delete(events)
            .filter_by(source=row["source"], event_id=row["event_id"])
            .where(events.c.reason.in_(_YIELDING))
            .returning(events.c.id)
        )
        written = self._connection.execute(_ADD_EVENTS, rows([row])).all() if old else []
        for new, *_ in written:
            for history in (attempts, actions):
                self._connection.execute(update(history).filter_by(event=old).values(event=new))
        return written


def _expect(meant: int, written: int) -> None:
    if meant != written:
        raise Busy("another process stored one of these events first")
