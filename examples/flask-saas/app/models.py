from flask_sqlalchemy import SQLAlchemy
from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, mapped_column, relationship

db = SQLAlchemy()


class Account(db.Model):
    # Stripe's customer ID.
    id: Mapped[str] = mapped_column(primary_key=True)
    email: Mapped[str]
    credits: Mapped[int] = mapped_column(default=0)


class Purchase(db.Model):
    id: Mapped[int] = mapped_column(primary_key=True)
    invoice: Mapped[str] = mapped_column(index=True)
    credits: Mapped[int]
    account_id: Mapped[str] = mapped_column(ForeignKey("account.id"))
    account: Mapped[Account] = relationship()
