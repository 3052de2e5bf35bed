"""What goes into a source and what comes out of it."""

from datetime import datetime
from enum import StrEnum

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
    # The hash that a duplicate is compared by: the item's in a batch, otherwise the body's.
    content_sha256: str = ""
    # Set where the signature doesn't fix the ID: a hash of what was signed, and of a type in a header.
    fingerprint: str | None = None


class Verified(Struct):
    """An authentic delivery: either events to store, or a handshake to answer."""

    key_id: str
    # When the signature was made, if the scheme signs that.
    signed_at: datetime | None
    # Too old, and the source holds such deliveries for review.
    late: bool
    body_sha256: str
    # The headers worth keeping: no signature, token or cookie.
    headers: dict[str, str]
    items: list[Item]
    handshake: Reply | None = None
    # To be added to the reply.
    reply_headers: dict[str, str] | None = None


class RefusalReason(StrEnum):
    """Why a source refuses a delivery. The first group is answered 401."""

    MISSING_HEADER = "missing_header"
    MALFORMED_SIGNATURE = "malformed_signature"
    BAD_SIGNATURE = "bad_signature"
    UNKNOWN_KEY = "unknown_key"
    EXPIRED_KEY = "expired_key"
    TOO_OLD = "too_old"
    FROM_THE_FUTURE = "from_the_future"
    ID_MISMATCH = "id_mismatch"
    # An unsigned field contradicts a signed one.
    CONTRADICTION = "contradiction"

    MALFORMED_BODY = "malformed_body"
    UNKNOWN_VERSION = "unknown_version"
    WRONG_METHOD = "wrong_method"
    TOO_LARGE = "too_large"


class Refused(Exception):
    """The delivery is not stored. `reason` comes from a small fixed set, since it labels a metric."""

    def __init__(self, status: int, reason: str, detail: str = "") -> None:
        super().__init__(detail or reason)
        self.status = status
        self.reason = reason
        # For the sender of an authentic delivery, and the log. It never quotes a body or a header.
        self.detail = detail


class Unconfirmed(Exception):
    """The provider's own records don't bear an event out."""
