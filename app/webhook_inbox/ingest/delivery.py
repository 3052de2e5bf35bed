"""A verified delivery on its way into the database, and what became of its events."""

from datetime import datetime
from typing import Any

from msgspec import Struct

from webhook_inbox.providers.delivery import Item, Verified
from webhook_inbox.providers.source import Source
from webhook_inbox.storage.tables import Reason, Status


class VerifiedDelivery(Struct, eq=False):
    source: Source
    verified: Verified
    body: bytes
    received_at: datetime


class IngestResult(Struct, frozen=True):
    """What happened to one event of a delivery: new, duplicate or held."""

    is_new: bool
    # Why a new event is quarantined.
    reason: Reason | None = None
    # Whether a duplicate's content differs from what is stored under its ID.
    differs: bool = False
    # The stored event is still unconfirmed and may be forged, so answer 503 and let the provider retry.
    is_contested: bool = False


def event_row(
    delivery: VerifiedDelivery, item: Item, delivery_id: int, twin_of: str | None
) -> dict[str, Any]:
    verified = delivery.verified
    row = {
        "source": delivery.source.name,
        "event_id": item.event_id,
        "event_type": item.event_type,
        "resource_id": item.resource_id,
        "spec_version": item.spec_version,
        "occurred_at": item.occurred_at,
        "received_at": delivery.received_at,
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
        row |= _quarantined(Reason.TWIN, f"the same signed content came first as event {twin_of}")
    elif verified.late:
        tolerance = delivery.source.tolerance
        row |= _quarantined(Reason.LATE, f"signed more than {tolerance:g} s before it arrived")
    elif not delivery.source.knows_version(item.spec_version):
        row |= _quarantined(Reason.UNKNOWN_VERSION, unknown_version(item.spec_version))
    return row


def unknown_version(spec_version: str | None) -> str:
    return f"spec_version {spec_version!r} is not among the source's spec_versions"


def _quarantined(reason: Reason, explanation: str) -> dict[str, Any]:
    return {"status": Status.QUARANTINED, "reason": reason, "last_error": explanation}
