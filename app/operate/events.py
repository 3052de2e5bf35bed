"""Events as operators see them: the receipt, the payload without credentials, and what happened since."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

import msgspec
from sqlalchemy import Connection, Table, literal, select

from app.inbox import Inbox
from app.operate.selection import Selection
from app.providers.source import Source
from app.storage.database import Database
from app.storage.sql import among, integers
from app.storage.tables import Status, actions, attempts, deliveries, events, outbox
from app.text.documents import Malformed, dump_json

Record = dict[str, Any]

_INTERNAL = ("item_sha256", "sent_resource_id", "ranked_at")
# A delivery whose signature fails is never stored.
RECEIPT = (
    *(column for column in events.c if column.name not in _INTERNAL),
    literal("valid").label("signature"),
)
_PAGE = 200


def receipts(database: Database, selection: Selection, limit: int, before: int | None = None) -> list[Record]:
    """Newest first. `before` is the `id` of the last one on the page before."""
    query = select(*RECEIPT).where(selection.condition()).order_by(events.c.id.desc()).limit(limit)
    if before is not None:
        query = query.where(events.c.id < before)
    with database.connect() as connection:
        return [as_receipt(row) for row in connection.execute(query).mappings()]


def receipt_pages(database: Database, selection: Selection, limit: int) -> Iterator[list[Record]]:
    before = None
    while limit > 0 and (page := receipts(database, selection, min(limit, _PAGE), before)):
        limit, before = limit - len(page), page[-1]["id"]
        yield page


def as_receipt(row: Any) -> Record:
    return {
        **row,
        "handled": (row["handled"] or "").split(),
        "passed_over": (row["passed_over"] or "").split(),
    }


def show(inbox: Inbox, event: int, *, reveal: bool = False) -> Record:
    with inbox.database.connect() as connection:
        receipt = as_receipt(
            connection.execute(select(*RECEIPT).where(events.c.id == event)).mappings().one()
        )
    return next(in_full(inbox, [receipt], reveal=reveal))


def in_full(inbox: Inbox, page: Sequence[Record], *, reveal: bool = False) -> Iterator[Record]:
    """Adds each receipt's attempts, operator actions, headers and payload, holding one body at a time."""
    ids = [receipt["id"] for receipt in page]
    with inbox.database.connect() as connection:
        tried, done_to = _by_event(connection, attempts, ids), _by_event(connection, actions, ids)
        waiting = select(outbox.c.event, outbox.c.due_at).where(
            among(outbox.c.event, integers(ids)), outbox.c.destination == ""
        )
        due = {row.event: row.due_at for row in connection.execute(waiting)}
    read = lru_cache(1)(lambda delivery_id, source: _Delivery(inbox, delivery_id, source))
    for receipt in page:
        event = receipt["id"]
        yield {
            **{key: value for key, value in receipt.items() if key != "delivery_id"},
            "next_attempt_at": due.get(event) if receipt["status"] == Status.FAILED else None,
            "attempts": tried[event],
            "actions": done_to[event],
            **read(receipt["delivery_id"], receipt["source"]).shown(receipt["position"], reveal),
        }


def body_of(database: Database, event: int) -> bytes | None:
    """Exactly as it arrived, credentials and all. None once pruned."""
    query = select(deliveries.c.body).join_from(events, deliveries, deliveries.c.id == events.c.delivery_id)
    with database.connect() as connection:
        return connection.scalar(query.where(events.c.id == event))


def _by_event(connection: Connection, table: Table, ids: Sequence[int]) -> dict[int, list[Record]]:
    grouped = defaultdict(list)
    query = select(table).where(among(table.c.event, integers(ids))).order_by(table.c.at)
    for row in connection.execute(query).mappings():
        grouped[row["event"]].append({key: value for key, value in row.items() if key != "event"})
    return grouped


class _Delivery:
    def __init__(self, inbox: Inbox, delivery_id: int, source: str) -> None:
        with inbox.database.connect() as connection:
            self._row = connection.execute(select(deliveries).where(deliveries.c.id == delivery_id)).first()
        self._source: Source | None = inbox.config_without_secrets.sources.get(source)
        self._headers = self._row and msgspec.json.decode(self._row.headers)
        self._payloads: list[Any] = []
        if self._row and self._source:
            with suppress(Malformed):
                self._payloads = self._source.payloads(self._row.body, self._headers)

    def shown(self, position: int | None, reveal: bool) -> Record:
        shown = {"pruned": self._row is None, "headers": self._headers, "payload": None, "raw_payload": None}
        # Without the source's settings, there is no knowing which fields to hide.
        if self._row is None or self._source is None or (position or 0) >= len(self._payloads):
            return shown
        payload = self._payloads[position or 0]
        visible = payload if reveal else self._source.redact(payload)
        text = None
        if position is None and visible == payload:
            with suppress(UnicodeDecodeError):
                text = self._row.body.decode()
        return shown | {"payload": visible, "raw_payload": dump_json(visible) if text is None else text}
