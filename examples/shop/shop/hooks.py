"""None of these checks for duplicates or for order, and none commits."""

import json
import os
from urllib.parse import quote
from urllib.request import urlopen

from shop.models import LedgerEntry, Order, Shipment


def record(event, session):
    """Every payment event, late ones too."""
    order, amount = _order(event, session), event.payload["data"]["amount"]
    session.add(LedgerEntry(order_id=order.id, event_id=event.id, event_type=event.type, amount=amount))


def mirror(event, session):
    """Each change of state. A late `pending` never gets here after `paid`."""
    _order(event, session).payment = event.state


def fulfil(event, session):
    """Once for an order, whether `paid` or `settled` comes first, and under however many IDs."""
    order = _order(event, session)
    if event.payload["data"]["amount"] != order.amount:
        event.give_up("the amount paid is not the order's")
    session.add(Shipment(order_id=order.id))


def refresh_dispute(event, session):
    """The event only says that something has changed, so the provider is asked what is true now.

    One order's events never run at the same time, so an older answer can't overwrite a newer one.
    """
    provider = os.environ.get("PROVIDER_URL", "http://127.0.0.1:8001")
    # Before the first use of `session`: on SQLite, that takes the write lock. An error here means a retry.
    with urlopen(f"{provider}/disputes/{quote(event.resource_id, safe='')}", timeout=5) as answer:
        dispute = json.load(answer)
    _order(event, session).dispute = dispute["status"]


def _order(event, session):
    # A payment can be announced before the checkout has saved its order.
    return session.get(Order, event.resource_id) or event.retry("no such order yet")
