"""Other shapes of load, each from the first request until the last event is done."""

import random
import secrets
import sys
import time
from pathlib import Path

from benchmarks.harness import load, report, workload
from benchmarks.harness.applications import APPLICATIONS
from benchmarks.harness.lab import INSERTING, WARM_UP
from tests.support.destination import FORWARD_SECRET
from tests.support.processes import Process
from tests.support.sender import envelope, sign
from tests.support.site import PAY
from tests.support.waiting import free_port, is_listening


def usual(lab):
    with lab.inbox() as site:
        site.warm_up()
        events = lab.sized(20_000)
        requests = workload.quotes(events)
        resent = requests + random.sample(requests, events // 10)
        random.shuffle(resent)
        yield "1 KB events, 10% sent twice", events / site.seconds_to_process(resent)
        site.expect_quotes(WARM_UP + events)
        yield "Duplicates alone", load.run(site.port, requests).expect(200).rate
        forged = [workload.signed(body, secret="wrong") for body in workload.bodies(events)]
        yield "Bad signatures alone", load.run(site.port, forged).expect(401).rate

        started = time.monotonic()
        site.cli("replay", "--source", "pay", "--status", "processed", "--force", "--yes")
        site.drain()
        yield "Bulk replay", (WARM_UP + events) / (time.monotonic() - started)
        assert site.count("webhook_attempts") == 2 * (WARM_UP + events)


def sizes(lab):
    with lab.inbox(PAY) as site:
        events = lab.sized(20_000)
        small = [sign(envelope(workload.new_id("evt"), resource_id=f"r{n // 4}")) for n in range(events)]
        requests = [load.request(workload.PATH, each.body, each.headers) for each in small]
        yield "200 B events", events / site.seconds_to_process(requests)
        assert site.count("webhook_events WHERE status = 'processed'") == events
    for name, padding, count in (("100 KB", 100_000, 1000), ("5 MB", 4_900_000, 24)):
        with lab.inbox() as site:
            site.warm_up()
            events = lab.sized(count)
            requests = workload.quotes(events, padding=padding)
            yield f"{name} events", events / site.seconds_to_process(requests, connections=8)
            site.expect_quotes(WARM_UP + events)


def hot_resource(lab):
    with lab.inbox(workload.source() + INSERTING) as site:
        site.warm_up()
        events, verbs = lab.sized(10_000), list(workload.STORY)
        bodies = [
            workload.body(workload.new_id("evt"), "qt_hot", random.choice(verbs)) for _ in range(events)
        ]
        seconds = site.seconds_to_process(list(map(workload.signed, bodies)))
        yield "One resource, inserting handler", events / seconds
        assert site.count("effects") == WARM_UP + events


def orms(lab):
    for name, (app, code) in APPLICATIONS.items():
        with lab.site(f"{workload.source()}{INSERTING}[app]\n{app}\n") as site:
            (site.folder / "hooks.py").write_text(code)
            site.up().warm_up()
            events = lab.sized(12_000)
            yield (
                f"An inserting handler, through {name}",
                events / site.seconds_to_process(workload.quotes(events)),
            )
            assert site.count("effects") == WARM_UP + events


def many_sources(lab):
    keys = {f"s{number}": secrets.token_hex() for number in range(500)}
    config = "".join(workload.source(name, name.upper()) for name in keys)
    with lab.inbox(config, env={name.upper(): key for name, key in keys.items()}) as site:
        events = lab.sized(20_000)
        names = random.choices(list(keys), k=events)
        bodies = zip(workload.bodies(events), names, strict=True)
        requests = [workload.signed(body, f"/webhooks/{name}", keys[name]) for body, name in bodies]
        yield "500 sources", events / site.seconds_to_process(requests)
        assert site.count("webhook_events WHERE status = 'processed'") == events


def embedded(lab):
    for name, handler in (("Embedded mode", ""), ("Embedded mode, inserting handler", INSERTING)):
        with lab.inbox(workload.source() + handler, is_embedded=True) as site:
            site.warm_up()
            events = lab.sized(6000 if handler else 20_000)
            yield name, events / site.seconds_to_process(workload.quotes(events))
            site.expect_quotes(WARM_UP + events)


def forwarding(lab):
    port, script = free_port(), Path(__file__).parents[1] / "harness" / "slow_service.py"
    handler = f'[handlers.out]\nsource = "pay"\non = "event"\nforward = "http://127.0.0.1:{port}/"\n'
    with lab.inbox(workload.source() + handler + 'secret_env = "OUT"', env={"OUT": FORWARD_SECRET}) as site:
        site.processes["service"] = Process([sys.executable, script, port], site.folder / "service.log")
        site.wait_until(lambda: is_listening(port))
        site.warm_up()
        events = lab.sized(10_000)
        yield (
            "Forwarded to a service that takes 100 ms",
            events / site.seconds_to_process(workload.quotes(events)),
        )
        delivered = site.count("webhook_forwards WHERE status = 'delivered'")
        assert delivered == site.count("webhook_forward_attempts") == WARM_UP + events


def waiting_handlers(lab):
    for processes in (2, 4, 8, 16):
        with lab.inbox(workload.source() + INSERTING.replace("hooks:record", "hooks:wait")) as site:
            site.processes["worker"].stop()
            site.start("worker", f"--concurrency={processes}")
            site.seconds_to_process(workload.quotes(4 * processes))
            events = lab.sized(40 * processes)
            seconds = site.seconds_to_process(workload.quotes(events))
            yield f"A handler that waits 200 ms, {processes} worker processes", events / seconds
            site.expect_quotes(4 * processes + events)


def run(lab, _options):
    report.table("Load", "A second")
    for shape in (usual, sizes, hot_resource, orms, many_sources, embedded, forwarding, waiting_handlers):
        for name, rate in shape(lab):
            report.row(name, rate)
