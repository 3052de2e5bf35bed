"""Reads and parses the provider's request that a claimed forward's event came in."""

from sqlalchemy import select

from webhook_inbox.forwarding.forward import Original
from webhook_inbox.forwarding.records import ClaimedForward
from webhook_inbox.providers.source import Source
from webhook_inbox.storage.database import Database
from webhook_inbox.storage.tables import deliveries
from webhook_inbox.text.documents import Malformed


class Originals:
    def __init__(self, database: Database, sources: dict[str, Source]) -> None:
        self._database = database
        self._sources = sources
        # A batch's items share a body, and parsing it for each would cost the square of its size.
        self._last_batch: tuple[int, Original] | None = None

    def read(self, claimed: ClaimedForward) -> Original:
        """The items of a batch may get the same object. Raises Malformed."""
        forward, headers, cached = claimed.forward, claimed.headers or {}, self._last_batch
        if cached and cached[0] == forward.delivery_id:
            original = cached[1]
        else:
            body = self._fetch(forward.delivery_id) if claimed.small_body is None else claimed.small_body
            original = Original(body, headers, self._sources[forward.source].payloads(body, headers))
            if forward.position is not None:
                self._last_batch = forward.delivery_id, original
        if (forward.position or 0) >= len(original.payloads):
            raise Malformed("the source no longer reads its body as the same batch")
        return original

    def _fetch(self, delivery_id: int) -> bytes:
        with self._database.connect() as connection:
            return bytes(connection.execute(select(deliveries.c.body).filter_by(id=delivery_id)).scalar_one())
