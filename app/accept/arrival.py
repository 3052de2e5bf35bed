"""A verified delivery on its way into the database, and what became of its events."""

from datetime import datetime
from typing import Any

from msgspec import Struct

from app.providers.delivery import Item, Verified
from app.providers.source import Source
from app.storage.tables import Reason, Status


class Arrival(Struct, eq=False):
    source: Source
    verified: Verified
    body: bytes
    received_at: datetime


class Receipt(Struct, frozen=True):
    """Of one item."""

    is_new: bool
    # Why a new one is quarantined.
    reason: Reason | None = None
    # A duplicate's content isn't what was stored under its ID.
    differs: bool = False
    # And that may yet prove to be a forgery, so this one's sender must not be told to stop.
    is_contested: bool = False


def event_row(arrival: Arrival, item: Item, delivery_id: int, twin_of: str | None) -> dict[str, Any]:
    verified = arrival.verified
    row = {
        "source": arrival.source.name,
        "event_id": item.event_id,
        "event_type": item.event_type,
        "resource_id": item.resource_id,
        "spec_version": item.spec_version,
        "occurred_at": item.occurred_at,
        "received_at": arrival.received_at,
        "delivery_id": delivery_id,
        "body_sha256": verified.body_sha256,
        "key_id": verified.key_id,
        "signed_at": verified.signed_at,
        "freshness": "late" if verified.late else "fresh" if verified.signed_at else "unsigned",
        "status": Status.RECEIVED,
    }
    if item.position is not None:
        row |= {"position": item.position, "item_sha256": item.content_sha256}
    if twin_of is not None:
        row |= _held(Reason.TWIN, f"the same signed content came first as event {twin_of}")
    elif verified.late:
        row |= _held(Reason.LATE, f"signed more than {arrival.source.tolerance:g} s before it arrived")
    elif not arrival.source.knows_version(item.spec_version):
        row |= _held(Reason.UNKNOWN_VERSION, unknown_version(item.spec_version))
    return row


def unknown_version(spec_version: str | None) -> str:
    return f"spec_version {spec_version!r} is not among the source's spec_versions"


def _held(reason: Reason, explanation: str) -> dict[str, Any]:
    return {"status": Status.QUARANTINED, "reason": reason, "last_error": explanation}
