"""Accounts and purchases"""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade():
    op.create_table(
        "account",
        sa.Column("id", sa.String(), primary_key=True),
        sa.Column("email", sa.String(), nullable=False),
        sa.Column("credits", sa.Integer(), nullable=False),
    )
    op.create_table(
        "purchase",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("invoice", sa.String(), nullable=False, index=True),
        sa.Column("credits", sa.Integer(), nullable=False),
        sa.Column("account_id", sa.String(), sa.ForeignKey("account.id"), nullable=False),
    )


def downgrade():
    op.drop_table("purchase")
    op.drop_table("account")
