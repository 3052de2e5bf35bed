"""Latency at half the top rate, open loop; then one event at a time, and the cost of doing nothing."""

import time

from benchmarks.harness import load, report, workload
from benchmarks.harness.lab import WARM_UP

_SINCE = """
SELECT extract(epoch FROM processed_at - received_at)::float FROM webhook_events ORDER BY id DESC LIMIT :count
"""


def run(lab, _options):
    report.table("Latency, ms", "Median", "99%", "Slowest")
    with lab.inbox() as site:
        site.warm_up()
        probe, singles = lab.sized(40_000), lab.sized(60)
        rate = probe / site.seconds_to_process(workload.quotes(probe)) / 2
        site.checkpoint()
        steady = lab.sized(rate * 30)
        outcome = load.run(site.port, workload.quotes(steady), connections=256, rate=rate).expect()
        site.drain()
        _row(f"Acknowledgement, at {rate:,.0f} a second", outcome.latencies)
        _row(f"Received to processed, at {rate:,.0f} a second", _processing(site, steady))

        for request in workload.quotes(singles):
            time.sleep(0.7)
            load.run(site.port, [request]).expect()
        site.drain()
        _row("Received to processed, one event on an idle system", _processing(site, singles))
        site.expect_quotes(WARM_UP + probe + steady + singles)
        idle = _idle_share(site, lab.sized(30))
    with lab.inbox(is_embedded=True) as site:
        site.warm_up()
        embedded = _idle_share(site, lab.sized(30))
    report.table("Idle", "% of a core")
    report.row("All production roles", idle)
    report.row("Embedded mode", embedded)


def _processing(site, count):
    return [seconds for (seconds,) in site.sql(_SINCE, count=count)]


def _row(name, seconds):
    times = [each * 1000 for each in seconds]
    report.row(name, report.percentile(times, 50), report.percentile(times, 99), max(times))


def _idle_share(site, seconds):
    time.sleep(2)
    members = site.members()
    before = sum(sum(each.cpu_times()[:2]) for each in members)
    time.sleep(seconds)
    return 100 * (sum(sum(each.cpu_times()[:2]) for each in members) - before) / seconds
