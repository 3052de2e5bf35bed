"""Create the tables, and the view for users' SQL."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

KEY = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
SERIAL = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
MOMENT = sa.DateTime(timezone=True)

VIEW = """
CREATE VIEW webhook_inbox AS
SELECT e.id, e.source, e.event_id, e.spec_version, e.event_type, e.resource_id,
       e.occurred_at, e.received_at, e.processed_at, e.status, e.reason, e.last_error,
       e.lifecycle, e.state, e.outcome, e.position, d.body AS raw_payload, e.body_sha256,
       e.key_id, CAST('valid' AS TEXT) AS signature, e.freshness, e.signed_at
FROM webhook_events e LEFT JOIN webhook_deliveries d ON d.id = e.delivery_id
"""
# Several times quicker for large bodies than the default. Not every build of PostgreSQL has it.
QUICK_COMPRESSION = """
DO $$ BEGIN
    ALTER TABLE webhook_deliveries ALTER body SET COMPRESSION lz4;
EXCEPTION WHEN feature_not_supported THEN NULL;
END $$
"""


def upgrade() -> None:
    op.create_table(
        "webhook_actions",
        sa.Column("event", sa.BigInteger(), nullable=False),
        sa.Column("at", MOMENT, nullable=False),
        sa.Column("action", sa.Text(), nullable=False),
        sa.Column("operator", sa.Text(), nullable=False),
    )
    op.create_index("webhook_actions_event", "webhook_actions", ["event"], unique=False)
    op.create_table(
        "webhook_attempts",
        sa.Column("event", sa.BigInteger(), nullable=False),
        sa.Column("at", MOMENT, nullable=False),
        sa.Column("result", sa.Text(), nullable=False),
        sa.Column("handlers", sa.Text(), nullable=True),
        sa.Column("error", sa.Text(), nullable=True),
        sa.Column("traceback", sa.Text(), nullable=True),
        sa.Column("duration_ms", sa.Double(), nullable=True),
    )
    op.create_index("webhook_attempts_event", "webhook_attempts", ["event"], unique=False)
    op.create_table(
        "webhook_counters",
        sa.Column("minute", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("name", KEY, nullable=False),
        sa.Column("source", KEY, nullable=False),
        sa.Column("label", KEY, nullable=False),
        sa.Column("value", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("minute", "name", "source", "label"),
    )
    op.create_table(
        "webhook_deliveries",
        sa.Column("id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("headers", sa.Text(), nullable=False),
        sa.Column("body", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "webhook_events",
        sa.Column("id", SERIAL, nullable=False),
        sa.Column("source", KEY, nullable=False),
        sa.Column("event_id", KEY, nullable=False),
        sa.Column("event_type", KEY, nullable=False),
        sa.Column("resource_id", KEY, nullable=True),
        sa.Column("spec_version", sa.Text(), nullable=True),
        sa.Column("occurred_at", MOMENT, nullable=True),
        sa.Column("received_at", MOMENT, nullable=False),
        sa.Column("delivery_id", sa.BigInteger(), nullable=False),
        sa.Column("body_sha256", sa.Text(), nullable=False),
        sa.Column("position", sa.Integer(), nullable=True),
        sa.Column("item_sha256", sa.Text(), nullable=True),
        sa.Column("key_id", sa.Text(), nullable=False),
        sa.Column("signed_at", MOMENT, nullable=True),
        sa.Column("freshness", sa.Text(), nullable=False),
        sa.Column("status", KEY, nullable=False),
        sa.Column("reason", sa.Text(), nullable=True),
        sa.Column("last_error", sa.Text(), nullable=True),
        sa.Column("processed_at", MOMENT, nullable=True),
        sa.Column("handled", sa.Text(), nullable=True),
        sa.Column("passed_over", sa.Text(), nullable=True),
        sa.Column("lifecycle", KEY, nullable=True),
        sa.Column("resource_attempt", KEY, nullable=True),
        sa.Column("state", sa.Text(), nullable=True),
        sa.Column("sequence", sa.BigInteger(), nullable=True),
        sa.Column("ranked_at", MOMENT, nullable=True),
        sa.Column("sent_resource_id", sa.Text(), nullable=True),
        sa.Column("outcome", sa.Text(), nullable=True),
        sa.Column("previous_state", sa.Text(), nullable=True),
        sa.Column("decided_by", sa.Text(), nullable=True),
        sa.PrimaryKeyConstraint("id"),
        sqlite_autoincrement=True,
    )
    op.create_index("webhook_events_identity", "webhook_events", ["event_id", "source"], unique=True)
    op.create_index("webhook_events_delivery", "webhook_events", ["delivery_id"])
    op.create_index("webhook_events_resource", "webhook_events", ["resource_id"], unique=False)
    op.create_index("webhook_events_status", "webhook_events", ["status", "id"], unique=False)
    op.create_table(
        "webhook_fingerprints",
        sa.Column("fingerprint", KEY, nullable=False),
        sa.Column("source", KEY, nullable=False),
        sa.Column("event_id", KEY, nullable=False),
        sa.Column("signed_at", MOMENT, nullable=True),
        sa.PrimaryKeyConstraint("fingerprint", "source"),
    )
    op.create_index(
        "webhook_fingerprints_age",
        "webhook_fingerprints",
        ["signed_at"],
        postgresql_where=sa.text("signed_at IS NOT NULL"),
        sqlite_where=sa.text("signed_at IS NOT NULL"),
    )
    op.create_table(
        "webhook_firsts",
        sa.Column("resource_id", KEY, nullable=False),
        sa.Column("source", KEY, nullable=False),
        sa.Column("lifecycle", KEY, nullable=False),
        sa.Column("handler", KEY, nullable=False),
        sa.Column("event_id", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("resource_id", "source", "lifecycle", "handler"),
    )
    op.create_table(
        "webhook_heartbeats",
        sa.Column("role", KEY, nullable=False),
        sa.Column("process", KEY, nullable=False),
        sa.Column("seen_at", MOMENT, nullable=False),
        sa.PrimaryKeyConstraint("role", "process"),
    )
    op.create_table(
        "webhook_outbox",
        sa.Column("event", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("destination", KEY, server_default="", nullable=False),
        sa.Column("lane", KEY, server_default="batch", nullable=False),
        sa.Column("channel", KEY, nullable=False),
        sa.Column("queued_at", MOMENT, nullable=False),
        sa.Column("due_at", MOMENT, nullable=False),
        sa.Column("published", sa.Boolean(), server_default=sa.false(), nullable=False),
        sa.Column("claim", sa.BigInteger(), nullable=True),
        sa.Column("failures", sa.Integer(), server_default=sa.text("0"), nullable=False),
        sa.Column("crashes", sa.Integer(), server_default=sa.text("0"), nullable=False),
        sa.Column("replay", sa.Boolean(), server_default=sa.false(), nullable=False),
        sa.Column("force", sa.Boolean(), server_default=sa.false(), nullable=False),
        sa.PrimaryKeyConstraint("event", "destination"),
    )
    op.create_index(
        "webhook_outbox_due", "webhook_outbox", ["lane", "channel", "due_at", "event"], unique=False
    )
    op.create_table(
        "webhook_pauses",
        sa.Column("channel", KEY, nullable=False),
        sa.Column("at", MOMENT, nullable=False),
        sa.Column("operator", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("channel"),
    )
    op.create_table(
        "webhook_resources",
        sa.Column("resource_id", KEY, nullable=False),
        sa.Column("source", KEY, nullable=False),
        sa.Column("lifecycle", KEY, nullable=False),
        sa.Column("resource_attempt", KEY, nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("sequence", sa.BigInteger(), nullable=True),
        sa.Column("ranked_at", MOMENT, nullable=True),
        sa.Column("event_id", sa.Text(), nullable=False),
        sa.Column("edition", sa.BigInteger(), nullable=False),
        sa.Column("updated_at", MOMENT, nullable=False),
        sa.PrimaryKeyConstraint("resource_id", "source", "lifecycle", "resource_attempt"),
    )
    op.create_index(
        "webhook_resources_attempt",
        "webhook_resources",
        ["resource_attempt"],
        unique=False,
        postgresql_where=sa.text("resource_attempt <> ''"),
        sqlite_where=sa.text("resource_attempt <> ''"),
    )
    op.create_table(
        "webhook_forwards",
        sa.Column("id", SERIAL, nullable=False),
        sa.Column("event", sa.BigInteger(), nullable=False),
        sa.Column("destination", KEY, nullable=False),
        sa.Column("chain", KEY, nullable=False),
        sa.Column("outcome", sa.Text(), nullable=True),
        sa.Column("previous_state", sa.Text(), nullable=True),
        sa.Column("state", sa.Text(), nullable=True),
        sa.Column("superseded", sa.Boolean(), nullable=False),
        sa.Column("status", KEY, nullable=False),
        sa.Column("last_error", sa.Text(), nullable=True),
        sa.Column("queued_at", MOMENT, nullable=False),
        sa.Column("finished_at", MOMENT, nullable=True),
        sa.PrimaryKeyConstraint("id"),
        sqlite_autoincrement=True,
    )
    op.create_index("webhook_forwards_identity", "webhook_forwards", ["event", "destination"], unique=True)
    op.create_index(
        "webhook_forwards_chain",
        "webhook_forwards",
        ["chain", "destination", "id"],
        postgresql_where=sa.text("finished_at IS NULL"),
        sqlite_where=sa.text("finished_at IS NULL"),
    )
    op.create_index(
        "webhook_forwards_dead",
        "webhook_forwards",
        ["chain", "destination", "status"],
        postgresql_where=sa.text("status = 'dead'"),
        sqlite_where=sa.text("status = 'dead'"),
    )
    op.create_index("webhook_forwards_status", "webhook_forwards", ["status", "destination", "id"])
    op.create_table(
        "webhook_forward_attempts",
        sa.Column("event", sa.BigInteger(), nullable=False),
        sa.Column("destination", KEY, nullable=False),
        sa.Column("at", MOMENT, nullable=False),
        sa.Column("result", sa.Text(), nullable=False),
        sa.Column("status_code", sa.Integer(), nullable=True),
        sa.Column("reply", sa.Text(), nullable=True),
        sa.Column("error", sa.Text(), nullable=True),
        sa.Column("duration_ms", sa.Double(), nullable=False),
    )
    op.create_index("webhook_forward_attempts_event", "webhook_forward_attempts", ["event"])
    op.create_table(
        "webhook_destinations",
        sa.Column("name", KEY, nullable=False),
        sa.Column("failures", sa.Integer(), nullable=False),
        sa.Column("held_until", MOMENT, nullable=True),
        sa.Column("next_slot", MOMENT, nullable=True),
        sa.PrimaryKeyConstraint("name"),
    )
    op.create_table(
        "webhook_alerts",
        sa.Column("name", KEY, nullable=False),
        sa.Column("due_at", MOMENT, nullable=False),
        sa.PrimaryKeyConstraint("name"),
    )
    op.create_table(
        "webhook_sweeps",
        sa.Column("stage", KEY, nullable=False),
        sa.Column("reached", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("stage"),
    )
    op.create_table(
        "webhook_holdovers",
        sa.Column("stage", KEY, nullable=False),
        sa.Column("delivery_id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("since", MOMENT, nullable=False),
        sa.PrimaryKeyConstraint("stage", "delivery_id"),
    )
    op.create_index("webhook_holdovers_age", "webhook_holdovers", ["stage", "since", "delivery_id"])
    op.execute(VIEW)
    if op.get_context().dialect.name == "postgresql":
        op.execute(QUICK_COMPRESSION)


def downgrade() -> None:
    raise NotImplementedError(
        "Going back from here would delete every event. Drop the tables by hand if you mean it."
    )
