"""A database that an earlier release left with unfinished work upgrades whole. See released/record.py."""

import sqlite3
from collections import Counter
from contextlib import closing

import psycopg2
import sqlalchemy

from tests.forwarding.driving import ENV, forwards
from tests.storage.released.record import DUMPS, HOOKS, config

CHAIN = ["chain-1", "chain-2", "chain-3", "chain-4"]
STATUSES = {
    **dict.fromkeys(["done", "forward-dead", *CHAIN[:3]], "processed"),
    **dict.fromkeys(["claimed", "received", "chain-4"], "received"),
    **dict.fromkeys(["failed", "solo"], "failed"),
    "dead": "dead",
    "quarantined": "quarantined",
}
FORWARDS = {
    "done": "delivered",
    "forward-dead": "dead",
    "chain-1": "failed",
    "chain-2": "waiting",
    "chain-3": "waiting",
}
UNFINISHED = [name for name, status in STATUSES.items() if status in ("received", "failed")]


def restore(site, script):
    site.sql("DROP TABLE effects")
    if site.is_sqlite:
        with closing(sqlite3.connect(site.folder / "inbox.db")) as connection:
            connection.executescript(script)
    else:
        with closing(psycopg2.connect(site.env["DATABASE_URL"])) as connection, connection:
            connection.cursor().execute(script)


def contents(site, tables):
    """The rows of each table, in the columns that it had when `tables` was reflected."""
    with site.engine.connect() as connection:
        return {table.name: Counter(connection.execute(table.select())) for table in tables}


def queued(site, condition):
    query = "SELECT event_id FROM webhook_outbox JOIN webhook_events ON id = event WHERE destination = ''"
    return {name for (name,) in site.sql(f"{query} AND {condition}")}


def test_a_database_of_the_first_release_upgrades_whole(deploy, destination, backend):
    service = destination()
    site = deploy(config=config(service.url), hooks=HOOKS, env=ENV)
    restore(site, (DUMPS / f"819b5cf.{backend}.sql").read_text())
    assert (site.statuses(), forwards(site)) == (STATUSES, FORWARDS)
    assert "claimed" in queued(site, "claim IS NOT NULL") and "solo" in queued(site, "lane = 'solo'")

    released = sqlalchemy.MetaData()
    released.reflect(site.engine, views=True, only=lambda name, _: name != "webhook_alembic_version")
    before = contents(site, released.tables.values())
    site.cli("migrate")
    assert contents(site, released.tables.values()) == before

    # Retries and the dead worker's lease fall due, whatever today's date is.
    site.sql("UPDATE webhook_outbox SET due_at = '2000-01-01 00:00:00.000000'")
    site.up().settle()
    assert site.statuses() == STATUSES | dict.fromkeys(UNFINISHED, "processed")
    assert sorted(service.delivered()) == sorted({*UNFINISHED, *CHAIN})
    assert [name for name in service.delivered() if name in CHAIN] == CHAIN
    assert forwards(site)["forward-dead"] == "dead"

    assert {site.send(name) for name in STATUSES} == {200}
    assert site.send("new", "payment.partially_refunded", "r1", at=2) == 202
    site.cli("replay", "dead")
    site.cli("replay", "forward-dead")
    site.settle()
    assert set(forwards(site).values()) == {"delivered"}
    # Each resource was paid once. `received`, `chain-4` and `new` came after their resource's first.
    firsts = ["done", "dead", "forward-dead", "chain-3", "failed", "solo", "claimed"]
    handled = {*STATUSES, "new"} - {"quarantined"}
    assert site.effects() == sorted(
        [(name, "each") for name in handled] + [(name, "once") for name in firsts]
    )


def test_its_names_can_be_changed_in_the_same_upgrade(deploy, destination, backend):
    service = destination()
    renamed = config(service.url).replace("[handlers.once]", "[handlers.grant]")
    site = deploy(config=renamed, hooks=HOOKS, env=ENV)
    restore(site, (DUMPS / f"819b5cf.{backend}.sql").read_text())
    site.cli("migrate")
    assert "'once' is gone" in " ".join(site.cli("check", check=False).stdout.split())

    site.configure(renamed.replace("[handlers.grant]", '[handlers.grant]\nrenamed_from = "once"'))
    site.sql("UPDATE webhook_outbox SET due_at = '2000-01-01 00:00:00.000000'")
    site.sql("UPDATE webhook_heartbeats SET seen_at = '2000-01-01 00:00:00.000000'")
    site.up().settle()
    assert site.send("new", "payment.partially_refunded", "r1", at=2) == 202
    site.cli("replay", "done")
    site.settle()
    assert [each for each in site.effects() if each[0] in ("done", "new")] == [
        ("done", "each"),
        ("done", "once"),
        ("new", "each"),
    ]
