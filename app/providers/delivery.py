"""What goes into a source and what comes out of it."""

from datetime import datetime

from msgspec import Struct


class Delivery(Struct):
    """One HTTP request, as it came off the wire."""

    method: str
    query: str
    # Names in lower case, values as latin-1.
    headers: dict[str, str]
    body: bytes


class Reply(Struct, frozen=True):
    status: int
    body: bytes = b""
    content_type: str = "application/json"


class Item(Struct):
    """One event of a delivery. Every name has passed `as_name`."""

    event_id: str
    event_type: str
    resource_id: str | None = None
    occurred_at: datetime | None = None
    spec_version: str | None = None
    # Its index in `Source.payloads()` if the body is a batch.
    position: int | None = None
    # Of the item alone in a batch, else of the body: what a duplicate is compared by.
    content_sha256: str = ""
    # Set where the ID isn't signed: a hash of the body, the type and the signed timestamp.
    fingerprint: str | None = None


class Verified(Struct):
    """An authentic delivery: either events to store, or a handshake to answer."""

    key_id: str
    # When the signature was made, if the scheme signs that.
    signed_at: datetime | None
    # Too old, and the source holds such deliveries for review.
    late: bool
    body_sha256: str
    # Those worth keeping: no signature, token or cookie.
    headers: dict[str, str]
    items: list[Item]
    handshake: Reply | None = None


class Refused(Exception):
    """The delivery is not stored. `reason` comes from a small fixed set, since it labels a metric."""

    def __init__(self, status: int, reason: str, detail: str = "") -> None:
        super().__init__(detail or reason)
        self.status = status
        self.reason = reason
        # For the sender of an authentic delivery, and the log. It never quotes a body or a header.
        self.detail = detail
