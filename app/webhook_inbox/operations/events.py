"""Events as operators see them: the receipt, the payload without credentials, and what happened since."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from sqlalchemy import Connection, Table, literal, select

from webhook_inbox.inbox import Inbox
from webhook_inbox.operations import forwards, stored_errors
from webhook_inbox.operations.errors import NotFound
from webhook_inbox.operations.payloads import Bodies, Body
from webhook_inbox.storage.database import Database
from webhook_inbox.storage.sql import in_ids, integers
from webhook_inbox.storage.tables import Status, actions, attempts, deliveries, events, outbox

Record = dict[str, Any]

_INTERNAL = ("item_sha256", "sent_resource_id", "ranked_at", "delivery_id")
# A delivery whose signature fails is never stored.
RECEIPT = (
    *(column for column in events.c if column.name not in _INTERNAL),
    literal("valid").label("signature"),
)


def receipts(database: Database, ids: Sequence[int]) -> list[Record]:
    """In the order of `ids`, with their errors as stored."""
    if not ids:
        return []
    with database.connect() as connection:
        found = connection.execute(select(*RECEIPT).where(in_ids(events.c.id, integers(ids)))).mappings()
        by_id = {row["id"]: as_receipt(row) for row in found}
    return [by_id[event] for event in ids if event in by_id]


def as_receipt(row: Any) -> Record:
    return {
        **row,
        "handled": (row["handled"] or "").split(),
        "passed_over": (row["passed_over"] or "").split(),
    }


def show(inbox: Inbox, event: int, *, reveal: bool = False, largest: int | None = None) -> Record:
    """If its body has over `largest` bytes, the record has no `payload` or `raw_payload`."""
    for record in in_full(inbox, receipts(inbox.database, [event]), reveal=reveal, largest=largest):
        return record
    raise NotFound("there is no such event; it may have been pruned")


def in_full(
    inbox: Inbox, page: Sequence[Record], *, reveal: bool = False, largest: int | None = None
) -> Iterator[Record]:
    """Adds each receipt's attempts, forwards, actions, headers and payload."""
    ids = [receipt["id"] for receipt in page]
    with inbox.database.connect() as connection:
        tried, done_to = _by_event(connection, attempts, ids), _by_event(connection, actions, ids)
        is_waiting = (outbox.c.event == events.c.id) & (outbox.c.destination == "")
        query = select(events.c.id, events.c.delivery_id, events.c.last_error, outbox.c.due_at)
        query = query.outerjoin(outbox, is_waiting)
        stored = {row.id: row for row in connection.execute(query.where(in_ids(events.c.id, integers(ids))))}
    sent = forwards.of_events(inbox.database, ids)
    bodies = Bodies(inbox, {row.delivery_id for row in stored.values()}, largest)
    for receipt in page:
        if row := stored.get(receipt["id"]):
            record = {
                **receipt,
                "last_error": row.last_error,
                "next_attempt_at": row.due_at if receipt["status"] == Status.FAILED else None,
                "attempts": tried[row.id],
                "forwards": sent[row.id],
                "actions": done_to[row.id],
            }
            yield with_body(record, bodies.read(row.delivery_id, receipt["source"]), reveal)


def with_body(record: Record, body: Body, reveal: bool = False) -> Record:
    """Adds the headers and the payload, and hides in errors and replies what is hidden in those."""
    if not reveal and stored_errors.has_text(record):
        stored_errors.scrub(record, body.scrubber(record["position"]))
    return record | body.shown(record["position"], reveal)


def body_of(database: Database, event: int) -> bytes | None:
    """Exactly as it arrived, credentials and all. None once pruned."""
    query = select(deliveries.c.body).join_from(events, deliveries, deliveries.c.id == events.c.delivery_id)
    with database.connect() as connection:
        body: bytes | None = connection.scalar(query.where(events.c.id == event))
    return body


def _by_event(connection: Connection, table: Table, ids: Sequence[int]) -> dict[int, list[Record]]:
    grouped = defaultdict(list)
    query = select(table).where(in_ids(table.c.event, integers(ids))).order_by(table.c.at)
    for row in connection.execute(query).mappings():
        grouped[row["event"]].append({key: value for key, value in row.items() if key != "event"})
    return grouped
