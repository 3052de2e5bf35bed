"""The same load on an empty database, on two million stored events, and behind a backlog of 500,000."""

import statistics

from benchmarks.harness import load, report, workload

# Copies of one real event under random IDs, with all the rows that each would have.
_COPIES = """
CREATE TEMPORARY TABLE copies ON COMMIT DROP AS
SELECT n, 'evt_' || left(md5('e' || n), 24) AS event_id, 'qt_' || left(md5('r' || n / 4), 24) AS resource_id
FROM generate_series(1, :count) n;

INSERT INTO webhook_deliveries
SELECT n, '{"content-type":"application/json"}',
    convert_to(replace(replace(:body, 'evt_ID', event_id), 'qt_ID', resource_id), 'utf8') FROM copies;

INSERT INTO webhook_events (source, event_id, event_type, resource_id, received_at, delivery_id, body_sha256,
    key_id, freshness, status)
SELECT 'pay', event_id, 'quote.canceled', resource_id, now(), n, md5(event_id) || md5(resource_id), '1',
    'fresh', :status FROM copies;

INSERT INTO webhook_outbox (event, channel, queued_at, due_at)
SELECT id, source, now(), now() FROM webhook_events WHERE status = 'received';

INSERT INTO webhook_attempts (event, at, result)
SELECT id, now(), status FROM webhook_events WHERE status = 'processed';

INSERT INTO webhook_resources
    (resource_id, source, lifecycle, resource_attempt, state, event_id, edition, updated_at)
SELECT resource_id, 'pay', 'quote', '', 'canceled', event_id, 0, now()
FROM copies WHERE n % 4 = 0 AND :status = 'processed'
"""
_DONE_SPAN = """
SELECT count(*) / extract(epoch FROM max(processed_at) - min(processed_at))::float
FROM webhook_events WHERE status = 'processed'
"""


def run(lab, options):
    events = lab.sized(40_000)
    report.table("A second", "Small database", "Large database", "Ratio")
    with lab.site() as large:
        # Its workers must not take the other site's messages.
        large.env["REDIS_URL"] = lab.redis.url.removesuffix("/0") + "/1"
        _fill(large, lab.sized(2_000_000), "processed")
        large.up().warm_up()
        pairs = []
        for _ in range(options.rounds):
            with lab.inbox() as empty:
                empty.warm_up()
                small_rate = events / empty.seconds_to_process(workload.quotes(events))
            pairs.append((small_rate, events / large.seconds_to_process(workload.quotes(events))))
        assert not large.count("webhook_events WHERE status <> 'processed'")
    _row("Received to processed, with 2 million stored", pairs)

    small, large = (_behind(lab, backlog, events) for backlog in (events, lab.sized(500_000)))
    _row("Acknowledgements, with a backlog of 500,000", [(small[0], large[0])])
    _row("Working off that backlog", [(small[1], large[1])])


def _behind(lab, backlog, events):
    with lab.site() as site:
        _fill(site, backlog, "received")
        site.start("web")
        site.wait_ready()
        acknowledged = load.run(site.port, workload.quotes(events)).expect().rate
        site.start("worker")
        site.start("relay")
        site.drain()
        assert site.count("webhook_events WHERE status = 'processed'") == backlog + events
        return acknowledged, site.sql(_DONE_SPAN)[0][0]


def _fill(site, count, status):
    site.cli("migrate")
    site.sql(_COPIES, count=count, status=status, body=workload.body("evt_ID", "qt_ID", "canceled").decode())
    with site.engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
        connection.exec_driver_sql("VACUUM ANALYZE")
    site.checkpoint()


def _row(name, pairs):
    small, large = map(statistics.median, zip(*pairs, strict=True))
    report.row(name, small, large, f"{large / small:.2f}")
