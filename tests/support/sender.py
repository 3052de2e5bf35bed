"""A sender for the house schemes, written from the manual and sharing no code with the inbox."""

import hashlib
import hmac
import json
import time
from dataclasses import dataclass
from datetime import UTC, datetime

SECRET = "the-secret-of-the-tests"


@dataclass
class Signed:
    body: bytes
    headers: dict


def envelope(event_id, event_type="payment.paid", resource_id="r1", at=0, data=None, **fields):
    """`at` is seconds after the start of 2026."""
    event = {
        "spec_version": "2024-06-01",
        "event_id": event_id,
        "event_type": event_type,
        "resource_id": resource_id,
        "occurred_at": datetime.fromtimestamp(1767225600 + at, UTC).isoformat(),
        "data": data or {},
    }
    return json.dumps(event | fields).encode()


def sign(
    body, event_id=None, *, secret=SECRET, scheme="generic", age=0, timestamp=None, source="pay", key_id="1"
):
    event_id = event_id or json.loads(body)["event_id"]
    timestamp = str(timestamp or int(time.time() - age))
    headers = {"Content-Type": "application/json", "X-Webhook-Id": event_id, "X-Webhook-Timestamp": timestamp}
    signed = f"{timestamp}.".encode() + body
    if scheme == "generic-bound":
        headers["X-Webhook-Key-Id"] = key_id
        signed = "\n".join(["POST", f"/webhooks/{source}", key_id, event_id, timestamp, ""]).encode() + body
    digest = hmac.new(secret.encode(), signed, hashlib.sha256).hexdigest()
    if scheme == "generic-hex":
        return Signed(body, headers | {"X-Signature-SHA256": digest})
    return Signed(body, headers | {"X-Webhook-Signature": f"sha256={digest}"})
