"""Each role's largest process: through ten minutes at the top rate, and under many 5 MiB bodies at once."""

import itertools
import re
import time
from pathlib import Path

from benchmarks.harness import load, report, workload
from benchmarks.harness.lab import INSERTING, ROLES, WARM_UP

_BURST = 10_000


def run(lab, _options):
    report.table("Resident memory, MB", *ROLES)
    with lab.inbox(workload.source() + INSERTING) as site:
        site.warm_up()
        started, events, seconds = time.monotonic(), 0, lab.sized(600)
        for share in (0.1, 0.5, 1):
            while time.monotonic() < started + share * seconds:
                events += len(load.run(site.port, workload.quotes(lab.sized(_BURST))).expect().latencies)
            report.row(
                f"After {time.monotonic() - started:.0f} s and {events:,} events", *_largest(site, "VmRSS")
            )
        site.drain()
        site.expect_quotes(WARM_UP + events)

    with lab.inbox(workload.source() + INSERTING) as site:
        count = lab.sized(128)
        bodies = (workload.quotes(4, padding=4_900_000) for _ in range(count // 4))
        outcome = load.run(site.port, list(itertools.chain(*bodies))).expect(202, 503)
        site.drain()
        assert site.count("effects") == outcome.statuses[202]
        name = f"Peak, 64 senders of 5 MB bodies ({outcome.statuses[503]} of {count} told to retry)"
        report.row(name, *_largest(site, "VmHWM"))


def _largest(site, figure):
    def megabytes(member):
        return (
            int(re.search(rf"{figure}:\s*(\d+)", Path(f"/proc/{member.pid}/status").read_text())[1]) // 1024
        )

    return [max(map(megabytes, site.processes[role].family())) for role in ROLES]
