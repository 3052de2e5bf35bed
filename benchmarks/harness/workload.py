"""Stripe-signed events about quotes: a type for which no contender calls Stripe's API."""

import hmac
import json
import random
import secrets
import time

from benchmarks.harness.load import request
from tests.support.sender import SECRET

STORY = {"created": "draft", "finalized": "open", "accepted": "accepted", "canceled": "canceled"}
LAST_STATE = "canceled"
PATH = "/webhooks/pay"


def source(name="pay", variable="PAY_SECRET"):
    return f"""
[sources.{name}]
provider = "stripe"
keys = [{{ id = "1", env = "{variable}" }}]

[sources.{name}.lifecycles.quote]
events = ["quote.*"]
ranks = {json.dumps(list(STORY.values()))}
"""


def body(event_id, resource_id, verb, padding=0):
    """About 1 KB, unless padded."""
    quote = {
        "id": resource_id,
        "object": "quote",
        "status": STORY[verb],
        "amount_subtotal": 48000,
        "amount_total": 52800,
        "currency": "usd",
        "customer": f"cus_{resource_id[3:17]}",
        "collection_method": "send_invoice",
        "description": "Annual plan, with onboarding and priority support",
        "automatic_tax": {"enabled": True, "liability": None, "status": "complete"},
        "total_details": {"amount_discount": 0, "amount_shipping": 0, "amount_tax": 4800},
        "metadata": {"order": resource_id, "region": "eu-west", "campaign": event_id},
        "lines": [
            {"id": f"li_{line}{event_id[4:]}", "quantity": line + 1, "unit_amount": 8000, "tax_rate": 0.1}
            for line in range(3 + padding // 95)
        ],
    }
    event = {
        "id": event_id,
        "object": "event",
        "api_version": "2025-09-30.clover",
        "created": 1767225600 + list(STORY).index(verb),
        "livemode": False,
        "pending_webhooks": 1,
        "request": {"id": f"req_{event_id[4:18]}", "idempotency_key": None},
        "type": f"quote.{verb}",
        "data": {"object": quote},
    }
    return json.dumps(event).encode()


def signed(content, path=PATH, secret=SECRET):
    timestamp = int(time.time())
    digest = hmac.digest(secret.encode(), b"%d.%b" % (timestamp, content), "sha256").hex()
    headers = {"Content-Type": "application/json", "Stripe-Signature": f"t={timestamp},v1={digest}"}
    return request(path, content, headers)


def new_id(prefix):
    # Random, as real ones are, so that index inserts land all over.
    return f"{prefix}_{secrets.token_hex(12)}"


def bodies(count, padding=0):
    """Four to a resource, shuffled."""
    resources = [new_id("qt") for _ in range(count // len(STORY))]
    made = [body(new_id("evt"), resource, verb, padding) for resource in resources for verb in STORY]
    random.shuffle(made)
    return made


def quotes(count, path=PATH, padding=0):
    return [signed(each, path) for each in bodies(count, padding)]
