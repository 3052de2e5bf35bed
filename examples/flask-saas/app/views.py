"""There is no login, to keep the example short."""

import click
from flask import Blueprint, render_template, request

from app import billing
from app.models import Account, db

accounts = Blueprint("accounts", __name__)


@accounts.route("/accounts/<account_id>", methods=["GET", "POST"])
def show(account_id):
    account = db.get_or_404(Account, account_id)
    if request.method == "POST":
        billing.spend_credit(account)
    return render_template("account.html", account=account)


@accounts.cli.command()
@click.argument("account_id")
@click.argument("email")
def create(account_id, email):
    """Create an account for a Stripe customer."""
    db.session.add(Account(id=account_id, email=email))
    db.session.commit()
