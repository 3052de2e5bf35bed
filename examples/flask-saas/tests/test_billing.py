import pytest
from app.models import Account, db

from app import billing, create_app


@pytest.fixture
def account():
    with create_app({"SQLALCHEMY_DATABASE_URI": "sqlite://"}).app_context():
        db.create_all()
        db.session.add(account := Account(id="cus_1", email="ada@example.com"))
        db.session.commit()
        yield account


def test_credits_are_bought_and_spent_down_to_zero(account):
    billing.grant_credits(account, "in_1", cents=50)
    assert account.credits == 2
    for _ in range(3):
        billing.spend_credit(account)
    assert account.credits == 0
