"""Service code that knows nothing of webhooks. Each function commits."""

from sqlalchemy import update

from app.models import Account, Purchase, db

CENTS_PER_CREDIT = 25


def grant_credits(account, invoice, cents):
    credits = cents // CENTS_PER_CREDIT
    db.session.add(Purchase(account=account, invoice=invoice, credits=credits))
    # Added in SQL, since two of an account's invoices may be paid at once.
    account.credits = Account.credits + credits
    db.session.commit()


def spend_credit(account):
    has_credit = (Account.id == account.id) & (Account.credits > 0)
    db.session.execute(update(Account).where(has_credit).values(credits=Account.credits - 1))
    db.session.commit()
