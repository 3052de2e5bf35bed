"""Stored bodies as operators may see them, which is without the credentials in them."""

import re
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

import msgspec
from sqlalchemy import ColumnElement, LargeBinary, case, false, func, literal, or_, select

from webhook_inbox.inbox import Inbox
from webhook_inbox.operations.substrings import position
from webhook_inbox.providers.headers import is_worth_keeping
from webhook_inbox.providers.source import Source
from webhook_inbox.storage.sql import in_ids, integers
from webhook_inbox.storage.tables import deliveries, events
from webhook_inbox.text.documents import Malformed, dump_json
from webhook_inbox.text.scrubbing import REDACTED, Scrubber

# Parsing can't be interrupted, so the web process never parses a larger body, and nor does a list of errors.
LARGEST_BODY = 256_000
_SMALL = 16_384
_FETCHED = 250
_SIZE = func.length(deliveries.c.body)
_IS_COMPRESSED = position(deliveries.c.headers, '"content-encoding"') > 0
# How an error starts when that is an exception's class, or our own words.
_KIND_OF_ERROR = re.compile(r"HTTP \d{3}\b|(\w+\.)*[A-Z]\w*(Error|Exception|Violation)\b|Timeout(?=:)")


def _exceeds(largest: int | None) -> ColumnElement[bool]:
    # A small compressed body may be a large one.
    return false() if largest is None else or_(largest < _SIZE, _IS_COMPRESSED & (largest // 50 < _SIZE))


class Bodies:
    """Some deliveries. The small ones are fetched together, and the rest one at a time, to bound memory."""

    def __init__(self, inbox: Inbox, ids: Collection[int], largest: int | None = None) -> None:
        """A body of over `largest` bytes is left unread."""
        self._inbox = inbox
        small = case((_SIZE <= _SMALL, deliveries.c.body))
        query = select(deliveries.c.id, deliveries.c.headers, _SIZE, _exceeds(largest), small)
        with inbox.database.connect() as connection:
            found = connection.execute(query.where(in_ids(deliveries.c.id, integers(list(ids)))))
            self._rows: dict[int, Any] = {row.id: row[1:] for row in found}
        # A batch's events come one after another.
        self.read = lru_cache(1)(self._read)

    def _read(self, delivery_id: int, source: str) -> "Body":
        headers, size, is_large, body = self._rows.get(delivery_id, (None, None, True, None))
        if body is None and not is_large:
            with self._inbox.database.connect() as connection:
                body = connection.scalar(select(deliveries.c.body).filter_by(id=delivery_id))
            # It may have been pruned just now.
            size = None if body is None else size
        config, headers = self._inbox.config_without_secrets, headers and msgspec.json.decode(headers)
        return Body(config.sources.get(source), config.secrets, headers, size, None if is_large else body)


class Body:
    """One delivery, parsed once for all its events. It has no size once pruned, and no bytes if unread."""

    def __init__(
        self, source: Source | None, secrets: frozenset[str], headers: Any, size: int | None, body: Any
    ) -> None:
        self._secrets = secrets
        self._source, self._headers, self._size, self._bytes = source, headers, size, body
        self._payloads: list[Any] = []
        if body is not None and source:
            with suppress(Malformed):
                self._payloads = source.payloads(bytes(body), headers)

    def shown(self, index: int | None, reveal: bool = False) -> dict[str, Any]:
        shown = {"pruned": self._size is None, "body_bytes": self._size, "headers": self._headers}
        if self._headers and not reveal:
            # An earlier version may have stored more of them.
            shown["headers"] = {name: text for name, text in self._headers.items() if is_worth_keeping(name)}
        if self._size is not None and self._bytes is None:
            return shown
        # Without the source's settings, there is no knowing which fields to hide.
        if self._source is None or (index or 0) >= len(self._payloads):
            return shown | {"payload": None, "raw_payload": None}
        payload = self._payloads[index or 0]
        visible = payload
        if not reveal:
            shown["headers"], visible = self._source.redact.shown([shown["headers"], payload], self._secrets)
        text = None
        if index is None and visible == payload:
            with suppress(UnicodeDecodeError):
                text = bytes(self._bytes).decode()
        return shown | {"payload": visible, "raw_payload": dump_json(visible) if text is None else text}

    def scrubber(self, index: int | None) -> Callable[[str], str]:
        """For the event's errors and replies."""
        if self._source and (index or 0) < len(self._payloads):
            return self._source.redact.scrubber(self._payloads, index, self._headers, self._secrets)
        if self._source and (self._bytes is not None or not self._source.redact.hides_anything):
            # Nothing is to be hidden, or the body is unreadable and so reached no handler.
            return Scrubber(self._secrets)
        return _kind_alone


def _kind_alone(text: str) -> str:
    """What is safe to show of an error without knowing which values to hide."""
    kind = _KIND_OF_ERROR.match(text)
    if kind is None:
        return REDACTED
    return text if kind[0] == text else f"{kind[0]}: {REDACTED}"


def containing(
    inbox: Inbox, ids: Sequence[int], text: str, largest: int | None
) -> Iterator[tuple[int, bool | None]]:
    """Whether each event's redacted payload has the text; None if it is too large to look into.

    In the order of `ids`, leaving out those whose bytes can't have it.
    """
    # Senders escape or encode anything but letters and digits, so only those can be sought in the bytes.
    plain = max(re.findall("[A-Za-z0-9]+", text), key=len, default="").encode()
    may_match = _IS_COMPRESSED | (position(deliveries.c.body, literal(plain, LargeBinary)) > 0)
    listed = in_ids(events.c.id, integers(ids))
    # Materialised, so that a batch's body is searched once and not once for each of its events.
    bodies = (
        select(deliveries.c.id)
        .where(deliveries.c.id.in_(select(events.c.delivery_id).where(listed)))
        .where(case((_exceeds(largest), True), else_=may_match))
        .cte("bodies")
        .prefix_with("MATERIALIZED")
    )
    query = select(events.c.id, events.c.delivery_id, events.c.source, events.c.position)
    with inbox.database.connect() as connection:
        found = connection.execute(query.join(bodies, bodies.c.id == events.c.delivery_id).where(listed))
        by_id = {row.id: row for row in found}
    candidates, escaped = [by_id[event] for event in ids if event in by_id], dump_json(text)[1:-1]
    for start in range(0, len(candidates), _FETCHED):
        some = candidates[start : start + _FETCHED]
        stored = Bodies(inbox, {row.delivery_id for row in some}, largest)
        for event, delivery_id, source, index in some:
            shown = stored.read(delivery_id, source).shown(index)
            if "payload" not in shown:
                yield event, None
            elif shown["payload"] is not None:
                visible = dump_json(shown["payload"])
                yield event, escaped in visible or text in visible
            # In the web process, this is a delivery's turn.
            time.sleep(0)
