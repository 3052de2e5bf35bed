"""The work for one message doesn't grow with the backlog. It is counted in rows and steps, not timed."""

import pytest

from tests.worker.scripted import send_each
from webhook_inbox.storage import outbox

BACKLOG = 30_000
ROWS_READ = """
    SELECT sum(pg_stat_get_xact_tuples_returned(oid)) FROM pg_class WHERE relname LIKE 'webhook_outbox%%'
"""


def relay_and_work(connection):
    assert sorted(name for _, name, _ in outbox.channels(connection)) == ["big", "pay", "small"]
    for channels in (["big", "pay"], ["pay", "small"]):
        events = [row.event for row in outbox.lease(connection, "batch", channels, 10)]
        assert len(outbox.claim(connection, events, 1)) == len(outbox.lock(connection, events, 1)) > 0
        outbox.renew(connection, events, 1)
        outbox.hand_back(connection, events[:1], 1, "batch", 0)
        retry = {"event": events[1], "destination": "", "lane": "batch", "failures": 1, "delay": 1}
        outbox.retry(connection, [retry], 1)
        outbox.finish(connection, events, 1)


@pytest.mark.parametrize(
    ("backend", "statistics"),
    [
        ("sqlite", "none"),
        *(("postgresql", each) for each in ("none", "of a quiet time", "of a drained backlog", "fresh")),
    ],
)
def test_a_message_costs_the_same_behind_a_backlog(local, statistics):
    site = local()
    database = site.inbox.database

    def add_backlog():
        with database.write() as connection:
            outbox.add(connection, dict.fromkeys(range(100, 100 + BACKLOG), "big") | {99: "small"})

    def analyse():
        with database.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
            connection.exec_driver_sql("VACUUM (ANALYZE, TRUNCATE false) webhook_outbox")

    if statistics == "of a drained backlog":
        add_backlog()
        site.sql("DELETE FROM webhook_outbox")
    send_each(site, "a", "b")
    if statistics.startswith("of"):
        analyse()
    add_backlog()
    if statistics == "fresh":
        analyse()

    with database.write_briefly() as connection:
        if site.is_sqlite:
            steps = []
            connection.connection.dbapi_connection.set_progress_handler(lambda: steps.append(1), 10)
            relay_and_work(connection)
            cost = len(steps)
        else:
            before = connection.exec_driver_sql(ROWS_READ).scalar()
            relay_and_work(connection)
            cost = connection.exec_driver_sql(ROWS_READ).scalar() - before
    assert 0 < cost < BACKLOG / 10
