"""The rest of the shop: `python -m shop order ID AMOUNT`, and `python -m shop show`."""

import os

import click
from sqlalchemy import create_engine, func, select
from sqlalchemy.orm import Session

from shop.models import Base, LedgerEntry, Order, Shipment

url = os.environ.get("DATABASE_URL", "sqlite:///inbox.db")
engine = create_engine(url.replace("postgresql://", "postgresql+psycopg2://"))


@click.group()
def shop():
    Base.metadata.create_all(engine)


@shop.command()
@click.argument("order_id")
@click.argument("amount", type=int)
def order(order_id, amount):
    """Place an order."""
    with Session(engine) as session, session.begin():
        session.add(Order(id=order_id, amount=amount))


@shop.command()
def show():
    """List the orders."""
    counts = (
        select(func.count()).where(table.order_id == Order.id).scalar_subquery()
        for table in (LedgerEntry, Shipment)
    )
    with Session(engine) as session:
        for each, entries, shipments in session.execute(select(Order, *counts).order_by(Order.id)):
            click.echo(
                f"{each.id}: {each.payment}, ledger entries {entries}, shipments {shipments}, "
                f"dispute {each.dispute or 'none'}"
            )


shop()
