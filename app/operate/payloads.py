"""Stored bodies as operators may see them, which is without the credentials in them."""

import re
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

import msgspec
from sqlalchemy import ColumnElement, LargeBinary, case, false, func, literal, null, or_, select

from app.inbox import Inbox
from app.operate.substrings import position
from app.storage.sql import among, integers
from app.storage.tables import deliveries, events
from app.text.documents import Malformed, dump_json

_SIZE = func.length(deliveries.c.body)
_IS_COMPRESSED = position(deliveries.c.headers, '"content-encoding"') > 0


def _exceeds(largest: int | None) -> ColumnElement[bool]:
    # A small compressed body may be a large one.
    return false() if largest is None else or_(largest < _SIZE, _IS_COMPRESSED & (largest // 50 < _SIZE))


class Body:
    """One delivery, parsed once for all its events. If it has over `largest` bytes, it is left unread."""

    def __init__(self, inbox: Inbox, delivery_id: int, source: str, largest: int | None = None) -> None:
        query = select(
            deliveries.c.headers, _SIZE, case((_exceeds(largest), null()), else_=deliveries.c.body)
        )
        with inbox.database.connect() as connection:
            row: Any = connection.execute(query.where(deliveries.c.id == delivery_id)).first()
        self._headers: Any = row and msgspec.json.decode(row[0])
        self._size: int | None = row and row[1]
        self._bytes: Any = row and row[2]
        self._source = inbox.config_without_secrets.sources.get(source)
        self._payloads: list[Any] = []
        if self._bytes is not None and self._source:
            with suppress(Malformed):
                self._payloads = self._source.payloads(bytes(self._bytes), self._headers)

    def shown(self, index: int | None, reveal: bool = False) -> dict[str, Any]:
        shown = {"pruned": self._size is None, "body_bytes": self._size, "headers": self._headers}
        if self._size is not None and self._bytes is None:
            return shown
        # Without the source's settings, there is no knowing which fields to hide.
        if self._source is None or (index or 0) >= len(self._payloads):
            return shown | {"payload": None, "raw_payload": None}
        payload = self._payloads[index or 0]
        visible = payload if reveal else self._source.redact(payload)
        text = None
        if index is None and visible == payload:
            with suppress(UnicodeDecodeError):
                text = bytes(self._bytes).decode()
        return shown | {"payload": visible, "raw_payload": dump_json(visible) if text is None else text}


def containing(inbox: Inbox, ids: Sequence[int], text: str, largest: int | None) -> tuple[list[int], int]:
    """Those events whose redacted payload has the text, and how many were too large to look into."""
    # Senders escape or encode anything but letters and digits, so only those can be sought in the bytes.
    plain = max(re.findall("[A-Za-z0-9]+", text), key=len, default="").encode()
    may_match = _IS_COMPRESSED | (position(deliveries.c.body, literal(plain, LargeBinary)) > 0)
    listed = among(events.c.id, integers(ids))
    # Materialised, so that a batch's body is searched once and not once for each of its events.
    bodies = (
        select(deliveries.c.id, _exceeds(largest).label("is_large"))
        .where(deliveries.c.id.in_(select(events.c.delivery_id).where(listed)))
        .where(case((_exceeds(largest), True), else_=may_match))
        .cte("bodies")
        .prefix_with("MATERIALIZED")
    )
    query = select(events.c.id, events.c.delivery_id, events.c.source, events.c.position, bodies.c.is_large)
    with inbox.database.connect() as connection:
        candidates = connection.execute(
            query.join(bodies, bodies.c.id == events.c.delivery_id).where(listed).order_by(events.c.id)
        ).all()

    read = lru_cache(1)(lambda delivery_id, source: Body(inbox, delivery_id, source))
    escaped, found = dump_json(text)[1:-1], set()
    for event, delivery_id, source, index, is_large in candidates:
        payload = None if is_large else read(delivery_id, source).shown(index)["payload"]
        if payload is not None and (escaped in (visible := dump_json(payload)) or text in visible):
            found.add(event)
        # In the web process, this is a delivery's turn.
        time.sleep(0)
    return [event for event in ids if event in found], sum(row.is_large for row in candidates)
