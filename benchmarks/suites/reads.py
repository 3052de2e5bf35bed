"""Times every page, API read and reading command on a million stored events.

Then it times acknowledgements, alone and while operators read without pause.
"""

import itertools
import statistics
import threading
import time
from collections.abc import Callable, Iterator
from functools import partial

from tests.support.destination import FORWARD_SECRET
from tests.support.sender import envelope, sign
from tests.support.site import ADMIN_TOKEN, PAY, Deployment
from webhook_inbox.telemetry.counters import BUCKET_LABELS

READ_LIMIT_MS, COMMAND_LIMIT_MS = 200, 1000
BEARER = {"Authorization": f"Bearer {ADMIN_TOKEN}"}
# No worker runs, so nothing is sent.
FORWARD = """
[handlers.erp]
source = "pay"
on = "event"
forward = "http://127.0.0.1:9"
secret_env = "ERP_SECRET"
"""

# Thirty days of 1 KB events, four to a resource. One in 500 is dead, and the newest 10% are a backlog.
# Each processed one has a forward, of which one in 500 is dead and the newest 2% wait.
FILL = """
INSERT INTO webhook_deliveries
SELECT n, '{"content-type":"application/json"}', convert_to(json_build_object(
    'event_id', 'evt_' || n,
    'data', json_build_object('invoice', 'INV-' || n, 'note', repeat(md5(n::text), 28))
)::text, 'utf8') FROM generate_series(1, :events) n;

INSERT INTO webhook_events (source, event_id, event_type, resource_id, received_at, delivery_id,
    body_sha256, key_id, freshness, status, last_error, lifecycle, resource_attempt, state, outcome)
SELECT 'pay', 'evt_' || n, 'order.' || state, 'res_' || n / 4, at, n, repeat(md5(n::text), 2), '1', 'fresh',
    CASE WHEN n % 500 = 0 THEN 'dead' WHEN n > :events * 0.9 THEN 'received' ELSE 'processed' END,
    CASE WHEN n % 500 = 0 THEN 'Error' || n % 7 || ': no account ' || n END, :lifecycle, '', state, 'applied'
FROM generate_series(1, :events) n,
    LATERAL (SELECT (ARRAY['created', 'pending', 'paid', 'settled'])[n % 4 + 1] AS state,
                    now() - interval '30 days' * (1 - n::float / :events) AS at) each;

INSERT INTO webhook_attempts (event, at, result) SELECT id, received_at, status FROM webhook_events;

INSERT INTO webhook_outbox (event, channel, queued_at, due_at)
SELECT id, source, received_at, received_at FROM webhook_events WHERE status = 'received';

INSERT INTO webhook_forwards
    (event, destination, chain, superseded, status, last_error, queued_at, finished_at)
SELECT id, 'erp', resource_id, false,
    CASE WHEN id > :events * 0.88 THEN 'waiting' WHEN id % 500 = 1 THEN 'dead' ELSE 'delivered' END,
    CASE WHEN id % 500 = 1 THEN 'HTTP 500' END,
    received_at, CASE WHEN id <= :events * 0.88 THEN received_at END
FROM webhook_events WHERE status = 'processed' ORDER BY id;

INSERT INTO webhook_forward_attempts (event, destination, at, result, status_code, error, duration_ms)
SELECT event, destination, finished_at, status, CASE status WHEN 'dead' THEN 500 ELSE 200 END, last_error, 20
FROM webhook_forwards WHERE finished_at IS NOT NULL;

INSERT INTO webhook_resources
    (resource_id, source, lifecycle, resource_attempt, state, event_id, edition, updated_at)
SELECT resource_id, source, lifecycle, '', state, event_id, 0, received_at
FROM webhook_events WHERE state = 'settled';

INSERT INTO webhook_counters
SELECT extract(epoch FROM now())::bigint / 60 - ago, name, source, label, 20
FROM generate_series(1, 2880) ago, (
    SELECT 'deliveries', 'pay', unnest(ARRAY['accepted', 'duplicate', 'refused'])
    UNION ALL SELECT 'outcomes', 'pay', unnest(ARRAY['applied', 'unchanged', 'stale', 'failed', 'dead'])
    UNION ALL SELECT 'forwards', 'erp', unnest(ARRAY['delivered', 'failed', 'dead'])
    UNION ALL SELECT unnest(ARRAY['acknowledgement_seconds', 'processing_seconds', 'forward_seconds']),
        '', bucket FROM unnest(:buckets) bucket
) series (name, source, label)
"""


def urls(events: int) -> list[str]:
    middle = events // 2
    filters = [
        "",
        f"?cursor={middle}",
        "?status=dead",
        "?status=processed&type=order.paid",
        "?status=dead&cause=Error3",
        "?source=none",
        "?type=*.none",
        "?since=16d&until=15d",
        f"?q=evt_{middle}",
        f"?q=res_{middle // 4}",
        f"?text=INV-{middle}&since=16d&until=15d",
        "?text=invoice",
    ]
    forward_filters = [
        "",
        "?status=dead",
        "?status=delivered",
        "?type=*.none",
        "?since=16d&until=15d",
        f"?q=res_{middle // 4}",
    ]
    return [
        "/inbox",
        "/inbox?period=24h",
        *(f"/inbox/events{query}" for query in filters),
        f"/inbox/events/{middle}",
        f"/inbox/resources/pay?id=res_{middle // 4}",
        "/inbox/queue",
        "/inbox/events/replay?status=dead",
        "/inbox/events/replay?source=pay",
        *(f"/inbox/forwards{query}" for query in forward_filters),
        "/inbox/forwards/replay?status=dead",
        "/inbox/forwards/replay?destination=erp",
        *(f"/api/events{query}" for query in ("?limit=200", "?source=none", "?text=none")),
        f"/api/events/pay/evt_{middle}",
        f"/api/resources/pay/res_{middle // 4}",
        "/api/forwards?limit=200",
        "/api/destinations",
        "/api/queue",
        "/api/stats",
        "/api/overview?period=24h",
        "/metrics",
    ]


def commands(events: int) -> list[str]:
    return [
        f"show evt_{events // 2}",
        "list",
        "list --json",
        "list --status dead",
        "list --source none",
        "list --since 16d --until 15d",
        f"resource pay res_{events // 8}",
        f"export --resource res_{events // 8}",
        "stats",
        "forwards list --status dead",
        "forwards destinations",
    ]


def fill(site: Deployment, events: int) -> None:
    site.cli("migrate")
    site.sql(FILL, events=events, lifecycle="payment", buckets=list(BUCKET_LABELS))
    with site.engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
        connection.exec_driver_sql("VACUUM ANALYZE")
        connection.exec_driver_sql("CHECKPOINT")


def get(site: Deployment, url: str) -> None:
    answer = site.http.request("GET", site.url + url, headers=BEARER)
    assert answer.status == 200, (url, answer.status, answer.data[:500])


def milliseconds(action: Callable[[], object]) -> float:
    started = time.perf_counter()
    action()
    return (time.perf_counter() - started) * 1000


def report(name: str, action: Callable[[], object], limit: int, runs: int) -> None:
    times = [milliseconds(action) for _ in range(runs)]
    median = statistics.median(times)
    print(f"| `{name}` | {median:.0f} | {max(times):.0f} | {limit} | {'' if median < limit else 'over'} |")


def acknowledge(
    site: Deployment, name: str, reading: list[str], numbers: Iterator[int], seconds: int
) -> None:
    """One sender posts every 5 ms, while four operators fetch `reading` without pause."""
    deadline = time.monotonic() + seconds

    def read() -> None:
        for url in itertools.takewhile(lambda _: time.monotonic() < deadline, itertools.cycle(reading)):
            get(site, url)

    def post() -> None:
        assert site.post(sign(envelope(f"new_{next(numbers)}"))).status == 202

    readers = [threading.Thread(target=read) for _ in range(4)]
    for reader in readers:
        reader.start()
    times = []
    while time.monotonic() < deadline:
        times.append(milliseconds(post))
        time.sleep(0.005)
    for reader in readers:
        reader.join()
    p99 = statistics.quantiles(times, n=100, method="inclusive")[98]
    print(f"| {name} | {statistics.median(times):.1f} | {p99:.1f} | {max(times):.1f} |")


def measure(site: Deployment, events: int, runs: int, seconds: int) -> None:
    print(f"\n| Read, of {events:,} events | Median ms | Slowest ms | Limit ms | |\n|---|--:|--:|--:|---|")
    for url in urls(events):
        report(url, partial(get, site, url), READ_LIMIT_MS, runs)
    for command in commands(events):
        report(command, partial(site.cli, *command.split()), COMMAND_LIMIT_MS, runs)

    print("\n| Acknowledgements, by one web process | Median ms | 99% ms | Slowest ms |\n|---|--:|--:|--:|")
    numbers = itertools.count()
    assert site.send("large", data={"items": [{"amount": 1.5, "name": "x" * 60}] * 50_000}) == 202
    acknowledge(site, "Alone", [], numbers, seconds)
    acknowledge(site, "While every URL above is read", urls(events), numbers, seconds)
    acknowledge(site, "While a 4 MB payload is read", ["/api/events/pay/large"], numbers, seconds)


def run(lab, _options):
    events = lab.sized(1_000_000)
    with lab.site(PAY + FORWARD, env={"ERP_SECRET": FORWARD_SECRET}) as site:
        fill(site, events)
        site.start("web", "--workers", "1")
        site.wait_ready()
        measure(site, events, runs=5, seconds=8)
