"""Starts two of each role, and lets the load out in bursts, with a fault in the middle of each."""

import base64
import random
import sys
import time
from collections import Counter
from contextlib import ExitStack, closing
from pathlib import Path

from tests.chaos import faults, hooks
from tests.chaos.checker import gather
from tests.chaos.load import Sender, make_deliveries, make_events
from tests.support.processes import Process
from tests.support.servers import Postgres, Redis
from tests.support.site import Deployment
from tests.support.waiting import free_port, is_listening

_HERE = Path(__file__).parent
HANDLERS = (_HERE / "hooks.py").read_text()
# With no progress for this long, what is left counts as stuck.
_STUCK_SECONDS = 90
_LONGEST_WAIT = "SELECT coalesce(extract(epoch FROM max(processed_at - received_at)), 0) FROM webhook_inbox"


def run(folder, event_count, fault_count, seed, longest_fault, handlers=HANDLERS):
    """Returns the evidence for the checker, and the run's figures."""
    chance = random.Random(seed)
    events = make_events(event_count, chance)
    deliveries = make_deliveries(events, chance)
    rounds = faults.plan(fault_count, chance)
    with ExitStack() as stack:
        site, targets, ports = _deploy(stack, folder, seed, handlers)
        sender = stack.enter_context(closing(Sender(ports, deliveries)))
        started = time.monotonic()
        for number, kinds in enumerate(rounds, 1):
            burst = sender.allowed, len(deliveries) * number // len(rounds)
            sender.allowed = burst[1]
            _await_acknowledgements(site, sender, burst[0] + (burst[1] - burst[0]) * chance.uniform(0.2, 0.8))
            # Now and then, long enough for leases to run out and for PostgreSQL to drop a frozen session.
            seconds = (
                longest_fault * chance.uniform(0.5, 1) if chance.random() < 0.1 else chance.uniform(0.5, 3)
            )
            seconds = min(seconds, longest_fault)
            names = " and ".join(f"{target}: {name}" for target, name, _ in kinds)
            print(f"{time.monotonic() - started:6.0f} s  {names}, for {seconds:.1f} s", file=sys.stderr)
            with ExitStack() as ongoing:
                for target, _, fault in kinds:
                    ongoing.enter_context(fault(chance.choice(targets[target])))
                time.sleep(seconds)
            _await_acknowledgements(site, sender, sender.allowed)
        sender.allowed = len(deliveries)
        _await_acknowledgements(site, sender, sender.allowed)
        sent = time.monotonic()
        _drain(site)
        ended = time.monotonic()
        sender.close()
        stopped = [name for name, process in site.processes.items() if not process.is_running]
        assert not stopped, f"stopped by themselves: {stopped}"
        assert sender.refusals.keys() <= {None, 503}, f"answers that no fault explains: {sender.refusals}"

        evidence = gather(events, sender.acknowledgements, site.env["DATABASE_URL"], folder / "arrivals")
        counts = Counter(f"  {target}: {name}" for kinds in rounds for target, name, _ in kinds)
        return evidence, {
            "seed": seed,
            "events": len(events),
            "resources": len({event.resource for event in events}),
            "faults": fault_count,
            **dict(sorted(counts.items())),
            "deliveries answered 2xx": len(sender.acknowledgements),
            "deliveries answered 503, and sent again": sender.refusals[503],
            "deliveries unanswered, and sent again": sender.refusals[None],
            "requests to the destination": len(evidence.arrivals),
            "seconds in all": round(ended - started),
            "seconds to finish after the last delivery": round(ended - sent),
            "most seconds from received to processed": round(site.sql(_LONGEST_WAIT)[0][0]),
        }


def _deploy(stack, folder, seed, handlers):
    postgres, redis = stack.enter_context(closing(Postgres())), stack.enter_context(closing(Redis()))
    destination_port = free_port()
    site = Deployment(
        folder,
        postgres.create_database(),
        redis.url,
        config=(_HERE / "inbox.toml").read_text().replace("DESTINATION_PORT", str(destination_port)),
        hooks=handlers,
        env={"ONWARD_SECRET": "whsec_" + base64.b64encode(random.randbytes(32)).decode()},
    )
    stack.enter_context(closing(site))
    site.sql(hooks.TABLES)
    site.cli("migrate")
    command = [sys.executable, "-P", _HERE / "destination.py", destination_port, seed]
    site.processes["destination"] = destination = Process(command, folder / "destination.log", cwd=folder)
    ports = [free_port(), free_port()]
    targets = {"PostgreSQL": [postgres], "Redis": [redis], "destination": [destination]}
    for role, *options in (("web", "--workers", "1"), ("relay",), ("worker", "--concurrency", "2")):
        targets[role] = [
            site.start(role, *options, name=f"{role}-{number}", port=port)
            for number, port in enumerate(ports, 1)
        ]
    for port in ports:
        site.wait_ready(port)
    site.wait_until(lambda: is_listening(destination_port))
    site.wait_until(lambda: len(site.sql("SELECT 1 FROM webhook_heartbeats WHERE role = 'worker'")) >= 4)
    return site, targets, ports


def _await_acknowledgements(site, sender, count):
    while (so_far := len(sender.acknowledgements)) < count:
        site.wait_until(lambda: len(sender.acknowledgements) > so_far, _STUCK_SECONDS)


def _drain(site):
    """Until the outbox is empty, or nothing more gets done. The checker names what is left."""
    progress = """
        SELECT (SELECT count(*) FROM webhook_outbox), (SELECT count(*) FROM ledger),
               (SELECT count(*) FROM webhook_forwards WHERE finished_at IS NULL)
    """
    last, deadline = None, None
    while (now := site.sql(progress)[0])[0]:
        if now != last:
            last, deadline = now, time.monotonic() + _STUCK_SECONDS
        if time.monotonic() > deadline:
            return
        time.sleep(1)
