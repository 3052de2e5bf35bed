"""The run's handlers. The tables that they append to have no unique keys, so a doubled effect would show."""

import time

from sqlalchemy import text

TABLES = """
    CREATE TABLE ledger (resource_id text, event_id text, turn int);
    CREATE INDEX ON ledger (resource_id);
    CREATE TABLE notices (event_id text);
    CREATE TABLE fulfilments (event_id text);
    CREATE TABLE mirror (resource_id text PRIMARY KEY, event_id text);
"""
# Two events of one resource that ran at the same time would take the same turn.
_LEDGER = text(
    "INSERT INTO ledger SELECT :resource, :event, count(*) FROM ledger WHERE resource_id = :resource"
)
_MIRROR = text("""
    INSERT INTO mirror VALUES (:resource, :event) ON CONFLICT (resource_id) DO UPDATE SET event_id = :event
""")
_NOTIFY = text("INSERT INTO notices VALUES (:event)")
_FULFIL = text("INSERT INTO fulfilments VALUES (:event)")


def ledger(event, session):
    session.execute(_LEDGER, {"resource": event.resource_id, "event": event.id})
    quirk = event.payload["data"].get("quirk")
    if quirk == "fails" and event.attempt == 1:
        raise RuntimeError("this event fails once, after writing")
    if quirk == "slow":
        time.sleep(1)


def mirror(event, session):
    session.execute(_MIRROR, {"resource": event.resource_id, "event": event.id})


def notify(event, session):
    session.execute(_NOTIFY, {"event": event.id})


def fulfil(event, session):
    session.execute(_FULFIL, {"event": event.id})
