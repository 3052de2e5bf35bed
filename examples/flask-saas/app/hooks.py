"""The handlers that inbox.toml names. Neither checks for duplicates or for order."""

from app import billing, tasks
from app.models import Account, db


def grant(event, session):
    """Runs in the event's transaction, so the commit in `grant_credits` takes effect with the event's."""
    invoice = event.payload["data"]["object"]
    account = db.session.get(Account, invoice["customer"]) or event.retry("no such account yet")
    billing.grant_credits(account, invoice["id"], invoice["amount_paid"])


def queue_receipt(event):
    """Runs after that transaction has committed, so the task finds the purchase."""
    tasks.send_receipt.delay(event.resource_id)
