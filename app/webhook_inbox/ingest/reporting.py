"""The log lines and counts for each way that a delivery can end."""

from typing import Any

from webhook_inbox.ingest.delivery import IngestResult
from webhook_inbox.providers.delivery import Refused, Verified
from webhook_inbox.providers.source import Source
from webhook_inbox.telemetry import counters, tracing
from webhook_inbox.telemetry.log import log, log_each


def stored(
    source: Source, verified: Verified, results: list[IngestResult], is_new: bool, seconds: float
) -> None:
    answer = "accepted" if is_new else "duplicate"
    tracing.note(event_id=verified.items[0].event_id, result=answer)
    counters.count("deliveries", source.name, answer)
    counters.observe("acknowledgement_seconds", seconds)
    lines = []
    for item, result in zip(verified.items, results, strict=True):
        line: dict[str, Any] = {
            "source": source.name,
            "event_id": item.event_id,
            "event_type": item.event_type,
            "resource_id": item.resource_id,
            "verification": "valid",
            "key_id": verified.key_id,
            "result": "new" if result.is_new else "duplicate",
            "duration_ms": round(seconds * 1000, 2),
        }
        if not result.is_new:
            counters.count("duplicates", source.name, "different" if result.differs else "same")
            line["body_differs"] = result.differs
        if result.reason:
            counters.count("outcomes", source.name, "quarantined")
            line["quarantined"] = result.reason
        lines.append(line)
    log_each("delivery", lines)


def handshake(source: Source, verified: Verified) -> None:
    counters.count("deliveries", source.name, "handshake")
    log("delivery", source=source.name, verification="valid", result="handshake", key_id=verified.key_id)


def refused(name: str, is_known: bool, refusal: Refused, seconds: float) -> None:
    # A made-up source name must not become a label.
    label = name if is_known else ""
    counters.count("deliveries", label, "refused")
    counters.count("refusals", label, refusal.reason)
    log(
        "delivery",
        source=name[:64],
        verification="failed" if refusal.status == 401 else None,
        result="refused",
        status=refusal.status,
        reason=refusal.reason,
        detail=refusal.detail,
        duration_ms=round(seconds * 1000, 2),
    )
