"""Hides values in stored errors and replies as they are shown, since `redact` may have grown meanwhile."""

import time
from collections.abc import Callable, Iterator
from typing import Any

from sqlalchemy import select

from webhook_inbox.inbox import Inbox
from webhook_inbox.operations.payloads import LARGEST_BODY, Bodies
from webhook_inbox.storage.sql import in_ids, integers
from webhook_inbox.storage.tables import events

# An event or a forward, perhaps with its attempts and forwards.
Record = dict[str, Any]


def has_text(record: Record) -> bool:
    return any(_texts(record))


def scrub(record: Record, scrubber: Callable[[str], str]) -> None:
    # Attempts mostly repeat each other.
    scrubbed = {text: scrubber(text) for text in {holder[key] for holder, key in _texts(record)}}
    for holder, key in _texts(record):
        holder[key] = scrubbed[holder[key]]


def scrub_list(inbox: Inbox, records: list[Record]) -> list[Record]:
    """Changes and returns them. A large body is left unread, so only the kind of its errors is shown."""
    if not (
        having := [(each["event" if "event" in each else "id"], each) for each in records if has_text(each)]
    ):
        return records
    query = select(events.c.id, events.c.delivery_id, events.c.position)
    with inbox.database.connect() as connection:
        found = connection.execute(query.where(in_ids(events.c.id, integers([event for event, _ in having]))))
        places = {event: (delivery, position) for event, delivery, position in found}
    bodies = Bodies(inbox, {delivery for delivery, _ in places.values()}, LARGEST_BODY)
    for event, record in having:
        # It may have been pruned just now.
        delivery, position = places.get(event, (0, None))
        scrub(record, bodies.read(delivery, record["source"]).scrubber(position))
        # In the web process, this is a delivery's turn.
        time.sleep(0)
    return records


def _texts(record: Record) -> Iterator[tuple[Record, str]]:
    yield from ((record, key) for key in ("last_error", "error", "traceback", "reply") if record.get(key))
    for child in (*record.get("attempts", ()), *record.get("forwards", ())):
        yield from _texts(child)
