"""The handlers that inbox.toml names. Neither checks for duplicates or for order."""

from shop import services, tasks
from shop.models import Customer


def order(event, session):
    """Runs in the event's transaction, so `atomic` and `on_commit` in `place_order` wait for its commit."""
    invoice = event.payload["data"]["object"]
    customer = Customer.objects.filter(pk=invoice["customer"]).first() or event.retry("no such customer yet")
    services.place_order(customer, invoice["id"], invoice["amount_paid"])


def queue_receipt(event):
    """Runs after that transaction has committed. Unlike an `on_commit` callback, it survives a crash."""
    tasks.send_receipt.delay(event.resource_id)
