"""Record the names in inbox.toml, for `renamed_from`. The first release runs on the result."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "webhook_names",
        sa.Column("id", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("generation", sa.Integer(), nullable=False),
        sa.Column("record", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.add_column("webhook_heartbeats", sa.Column("knows_renames", sa.Boolean(), nullable=True))
    op.add_column("webhook_forwards", sa.Column("first_names", sa.Text(), nullable=True))


def downgrade() -> None:
    op.drop_column("webhook_forwards", "first_names")
    op.drop_column("webhook_heartbeats", "knows_renames")
    op.drop_table("webhook_names")
