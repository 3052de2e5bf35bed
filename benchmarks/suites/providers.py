"""Each provider's sample event, and batches of a thousand, received to processed."""

import json
import time

from benchmarks.harness import load, report, workload
from tests.providers.rig import provider
from webhook_inbox.providers.profile import built_in_names

_ITEMS = 1000


def run(lab, _options):
    report.table("Provider", "Events a second")
    for name in built_in_names():
        sender, events = provider(name), lab.sized(8000)
        report.row(name, _rate(lab, sender, (sender.sample(workload.new_id("")) for _ in range(events)), 1))
    sender = provider("sendgrid")
    batches = (sender.sign(_batch()) for _ in range(lab.sized(60)))
    report.row(f"sendgrid, {_ITEMS:,} to a request", _rate(lab, sender, batches, _ITEMS, connections=8))


def _batch():
    item = {"event": "delivered", "timestamp": int(time.time())}
    ids = [workload.new_id("sg") for _ in range(_ITEMS)]
    return json.dumps([item | {"sg_event_id": each, "sg_message_id": each} for each in ids]).encode()


def _rate(lab, sender, deliveries, items, **options):
    with lab.inbox(sender.table(), env=sender.env) as site:
        first, *requests = [load.request(workload.PATH, each.body, each.headers) for each in deliveries]
        site.seconds_to_process([first])
        seconds = site.seconds_to_process(requests, **options)
        assert (
            site.count("webhook_events WHERE status IN ('processed', 'ignored')")
            == (len(requests) + 1) * items
        )
    return len(requests) * items / seconds
