"""Every table. They share the user's database, so each name starts with `webhook_`."""

from enum import StrEnum

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    case,
    false,
    func,
    text,
)

from webhook_inbox.storage.sql import Key, Moment, Serial

metadata = MetaData()


class Status(StrEnum):
    RECEIVED = "received"
    PROCESSED = "processed"
    IGNORED = "ignored"
    FAILED = "failed"
    DEAD = "dead"
    QUARANTINED = "quarantined"
    DISCARDED = "discarded"


class Reason(StrEnum):
    """Why an event is quarantined."""

    LATE = "late"
    TWIN = "twin"
    UNKNOWN_VERSION = "unknown_version"
    UNKNOWN_STATE = "unknown_state"
    UNREADABLE = "unreadable"
    UNCONFIRMED = "unconfirmed"


# Anyone who has captured a delivery can cause these rows, so the real event may replace them.
REPLACEABLE = (Reason.TWIN, Reason.LATE, Reason.UNCONFIRMED)


class Lane(StrEnum):
    """How an outbox row is published. Each lane is a Celery queue, so none waits behind another."""

    BATCH = "batch"
    # One to a message: events that are slow, or were with a worker that died.
    SOLO = "solo"
    FORWARD = "forward"


class ForwardStatus(StrEnum):
    WAITING = "waiting"
    FAILED = "failed"
    DELIVERED = "delivered"
    DEAD = "dead"
    DISCARDED = "discarded"


# Comes before a destination's name. No source's name holds a colon.
FORWARD_CHANNEL = "forward:"


def _partial_index(name: str, *columns: str, where: str) -> Index:
    return Index(name, *columns, postgresql_where=text(where), sqlite_where=text(where))


# A request's bytes, stored once however many events they hold, and pruned before the receipts are.
deliveries = Table(
    "webhook_deliveries",
    metadata,
    # Nanoseconds since 1970, when it was stored.
    Column("id", BigInteger, primary_key=True, autoincrement=False),
    Column("headers", Text, nullable=False),
    Column("body", LargeBinary, nullable=False),
)

# An event and its receipt. The view `webhook_inbox` joins it to its body for users' SQL.
events = Table(
    "webhook_events",
    metadata,
    Column("id", Serial, primary_key=True),
    Column("source", Key, nullable=False),
    Column("event_id", Key, nullable=False),
    Column("event_type", Key, nullable=False),
    Column("resource_id", Key),
    Column("spec_version", Text),
    Column("occurred_at", Moment),
    Column("received_at", Moment, nullable=False),
    Column("delivery_id", BigInteger, nullable=False),
    Column("body_sha256", Text, nullable=False),
    # These two are set for an item of a batch.
    Column("position", Integer),
    Column("item_sha256", Text),
    Column("key_id", Text, nullable=False),
    Column("signed_at", Moment),
    # fresh, late, or unsigned where the scheme signs no time.
    Column("freshness", Text, nullable=False),
    Column("status", Key, nullable=False),
    Column("reason", Text),
    Column("last_error", Text),
    Column("processed_at", Moment),
    # Names of the handlers that have succeeded, and of the `first` ones passed over, between spaces.
    Column("handled", Text),
    Column("passed_over", Text),
    # What its lifecycle read from it. `state` is the event's own, not the resource's.
    Column("lifecycle", Key),
    Column("resource_attempt", Key),
    Column("state", Text),
    Column("sequence", BigInteger),
    Column("ranked_at", Moment),
    # The resource as the delivery named it, if the lifecycle named another.
    Column("sent_resource_id", Text),
    Column("outcome", Text),
    Column("previous_state", Text),
    Column("decided_by", Text),
    Index("webhook_events_identity", "event_id", "source", unique=True),
    Index("webhook_events_delivery", "delivery_id"),
    Index("webhook_events_resource", "resource_id"),
    Index("webhook_events_status", "status", "id"),
    sqlite_autoincrement=True,
)

# Comes with its event if small. A larger body, or a batch's, is fetched in turn, to bound memory.
SMALL_BODY = case(
    (events.c.position.is_(None) & (func.length(deliveries.c.body) <= 16_384), deliveries.c.body)
)

# Signed content seen under an unsigned ID, and the first ID it came under.
fingerprints = Table(
    "webhook_fingerprints",
    metadata,
    Column("fingerprint", Key, primary_key=True),
    Column("source", Key, primary_key=True),
    Column("event_id", Key, nullable=False),
    # Without a signed time, it never expires.
    Column("signed_at", Moment),
    _partial_index("webhook_fingerprints_age", "signed_at", where="signed_at IS NOT NULL"),
)

# Work still to do. A row is deleted by the transaction that finishes it.
outbox = Table(
    "webhook_outbox",
    metadata,
    Column("event", BigInteger, primary_key=True, autoincrement=False),
    # Empty for processing the event itself.
    Column("destination", Key, primary_key=True, server_default=""),
    Column("lane", Key, nullable=False, server_default=Lane.BATCH.value),
    # What takes turns within a lane, and can be paused: the event's source, or the destination.
    Column("channel", Key, nullable=False),
    # When it arrived, or was last replayed.
    Column("queued_at", Moment, nullable=False),
    # When the relay next publishes it: the first try, a retry, or the end of a lease.
    Column("due_at", Moment, nullable=False),
    Column("published", Boolean, nullable=False, server_default=false()),
    # The token of the worker that has it. A worker whose token is gone has been overtaken.
    Column("claim", BigInteger),
    Column("failures", Integer, nullable=False, server_default=text("0")),
    Column("crashes", Integer, nullable=False, server_default=text("0")),
    Column("replay", Boolean, nullable=False, server_default=false()),
    Column("force", Boolean, nullable=False, server_default=false()),
    Index("webhook_outbox_due", "lane", "channel", "due_at", "event"),
)

# Each resource's greatest event.
resources = Table(
    "webhook_resources",
    metadata,
    Column("resource_id", Key, primary_key=True),
    Column("source", Key, primary_key=True),
    Column("lifecycle", Key, primary_key=True),
    Column("resource_attempt", Key, primary_key=True),
    Column("state", Text, nullable=False),
    Column("sequence", BigInteger),
    Column("ranked_at", Moment),
    Column("event_id", Text, nullable=False),
    # The `table_hash` of the rank table that chose it.
    Column("edition", BigInteger, nullable=False),
    Column("updated_at", Moment, nullable=False),
    _partial_index("webhook_resources_attempt", "resource_attempt", where="resource_attempt <> ''"),
)

# The `first` handlers that have run. The key is what makes a second run impossible.
firsts = Table(
    "webhook_firsts",
    metadata,
    Column("resource_id", Key, primary_key=True),
    Column("source", Key, primary_key=True),
    Column("lifecycle", Key, primary_key=True),
    Column("handler", Key, primary_key=True),
    Column("event_id", Text, nullable=False),
)

attempts = Table(
    "webhook_attempts",
    metadata,
    Column("event", BigInteger, nullable=False),
    Column("at", Moment, nullable=False),
    # The status it left the event in, "interrupted" or "callback_failed".
    Column("result", Text, nullable=False),
    # The handlers that ran, or the one that failed.
    Column("handlers", Text),
    Column("error", Text),
    Column("traceback", Text),
    Column("duration_ms", Double),
    Index("webhook_attempts_event", "event"),
)

# What a handler with `forward` is to send, or has sent, of an event.
forwards = Table(
    "webhook_forwards",
    metadata,
    # Its order within its chain.
    Column("id", Serial, primary_key=True),
    Column("event", BigInteger, nullable=False),
    Column("destination", Key, nullable=False),
    Column("chain", Key, nullable=False),
    # Where the event stood when it was processed.
    Column("outcome", Text),
    Column("previous_state", Text),
    Column("state", Text),
    # Replayed after a later one of its resource.
    Column("superseded", Boolean, nullable=False),
    Column("status", Key, nullable=False),
    Column("last_error", Text),
    Column("queued_at", Moment, nullable=False),
    Column("finished_at", Moment),
    # Set by a rename: its source's and destination's names before that, which its `webhook-id` is made from.
    Column("first_names", Text),
    Index("webhook_forwards_identity", "event", "destination", unique=True),
    _partial_index("webhook_forwards_chain", "chain", "destination", "id", where="finished_at IS NULL"),
    _partial_index("webhook_forwards_dead", "chain", "destination", "status", where="status = 'dead'"),
    Index("webhook_forwards_status", "status", "destination", "id"),
    sqlite_autoincrement=True,
)

forward_attempts = Table(
    "webhook_forward_attempts",
    metadata,
    Column("event", BigInteger, nullable=False),
    Column("destination", Key, nullable=False),
    Column("at", Moment, nullable=False),
    # The status it left the forward in.
    Column("result", Text, nullable=False),
    Column("status_code", Integer),
    Column("reply", Text),
    Column("error", Text),
    Column("duration_ms", Double, nullable=False),
    Index("webhook_forward_attempts_event", "event"),
)

# A destination's breaker and rate limit, which all workers share.
destinations = Table(
    "webhook_destinations",
    metadata,
    Column("name", Key, primary_key=True),
    Column("failures", Integer, nullable=False),
    Column("held_until", Moment),
    Column("next_slot", Moment),
)

# When each alert may next be sent, by any relay.
alerts = Table(
    "webhook_alerts",
    metadata,
    Column("name", Key, primary_key=True),
    Column("due_at", Moment, nullable=False),
)

# What operators did to an event.
actions = Table(
    "webhook_actions",
    metadata,
    Column("event", BigInteger, nullable=False),
    Column("at", Moment, nullable=False),
    Column("action", Text, nullable=False),
    Column("operator", Text, nullable=False),
    Index("webhook_actions_event", "event"),
)

pauses = Table(
    "webhook_pauses",
    metadata,
    Column("channel", Key, primary_key=True),
    Column("at", Moment, nullable=False),
    Column("operator", Text, nullable=False),
)

# What every process has counted, by the minute and in all.
counters = Table(
    "webhook_counters",
    metadata,
    # Minutes since 1970, or 0 for the running total.
    Column("minute", Integer, primary_key=True, autoincrement=False),
    Column("name", Key, primary_key=True),
    Column("source", Key, primary_key=True),
    Column("label", Key, primary_key=True),
    Column("value", Double, nullable=False),
)

heartbeats = Table(
    "webhook_heartbeats",
    metadata,
    Column("role", Key, primary_key=True),
    Column("process", Key, primary_key=True),
    Column("seen_at", Moment, nullable=False),
    # NULL for a process of the first release.
    Column("knows_renames", Boolean),
)

# One row: the names of the sources, handlers and lifecycles that workers have started with.
names = Table(
    "webhook_names",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    Column("generation", Integer, nullable=False),
    # `renames.record.Record`, as JSON.
    Column("record", Text, nullable=False),
)

# How far through the deliveries each stage of retention has come.
sweeps = Table(
    "webhook_sweeps",
    metadata,
    Column("stage", Key, primary_key=True),
    Column("reached", BigInteger, nullable=False),
)

# Deliveries that a stage has passed and kept. It looks again once its horizon has run from `since`.
deferred_prunes = Table(
    "webhook_holdovers",
    metadata,
    Column("stage", Key, primary_key=True),
    Column("delivery_id", BigInteger, primary_key=True, autoincrement=False),
    Column("since", Moment, nullable=False),
    Index("webhook_holdovers_age", "stage", "since", "delivery_id"),
)
