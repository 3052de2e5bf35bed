"""Makes what is stored older, since no test can wait ninety days."""

from datetime import timedelta

from sqlalchemy import select, update

from webhook_inbox.storage import tables

_MOMENTS = {
    tables.events: ["received_at", "processed_at"],
    tables.forwards: ["finished_at"],
    tables.fingerprints: ["signed_at"],
    tables.deferred_prunes: ["since"],
    tables.heartbeats: ["seen_at"],
}
_DELIVERY_IDS = (
    tables.deliveries.c.id,
    tables.events.c.delivery_id,
    tables.deferred_prunes.c.delivery_id,
    tables.sweeps.c.reached,
)


def let_pass(site, days):
    with site.inbox.database.write() as connection:
        for table, names in _MOMENTS.items():
            for row in connection.execute(select(table)).mappings().all():
                if changes := {name: row[name] - timedelta(days) for name in names if row[name]}:
                    key = {column.name: row[column.name] for column in table.primary_key}
                    connection.execute(update(table).filter_by(**key).values(changes))
        for column in _DELIVERY_IDS:
            connection.execute(update(column.table).values({column: column - days * 86400 * 10**9}))


def prune(site, *options):
    """The counts that aren't zero."""
    return {kind: count for kind, count in site.cli_json("prune", *options).items() if count}


def with_bodies(site):
    return {row[0] for row in site.sql("SELECT event_id FROM webhook_inbox WHERE raw_payload IS NOT NULL")}
