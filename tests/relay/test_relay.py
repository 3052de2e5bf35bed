"""What the relay puts in Redis when the workers are behind."""

import base64
import json
from collections import Counter
from dataclasses import replace

import pytest

from webhook_inbox.relay.broker import Publisher, make_celery
from webhook_inbox.relay.relay import Relay
from webhook_inbox.storage import outbox

QUEUE = "webhook_inbox.batch"
BACKLOG = 5000


@pytest.fixture
def site(local):
    return local()


@pytest.fixture
def relay(site, redis):
    publisher = Publisher(make_celery(replace(site.inbox.environment, redis_url=redis.url)))
    yield Relay(site.inbox.database, publisher, site.inbox.config.settings)
    publisher.disconnect()


def queue_up(site, sources):
    """Returns each row's source, by its ID."""
    [(last,)] = site.sql("SELECT coalesce(max(event), 0) FROM webhook_outbox")
    added = dict(enumerate(sources, last + 1))
    with site.inbox.database.write() as connection:
        outbox.add(connection, added)
    return added


def take_message(redis):
    [events], *_ = json.loads(base64.b64decode(json.loads(redis.client.rpop(QUEUE))["body"]))
    return events


def test_a_backlog_stays_in_the_database(site, relay, redis):
    queue_up(site, ["pay"] * BACKLOG)
    assert sum(relay.publish_due()[0] for _ in range(10)) == 1200
    # Nor do leases that run out add to the queue.
    site.make_due()
    relay.publish_due()
    assert redis.client.llen(QUEUE) == 6
    assert take_message(redis) == list(range(1, 201))


@pytest.mark.parametrize("small", ["a", "n", "z"])
def test_a_small_source_does_not_wait_for_the_backlogs_of_others(site, relay, redis, small):
    queue_up(site, ["m", "o"] * BACKLOG)
    relay.publish_due()
    [waiting] = queue_up(site, [small])
    taken = []
    # The six that were there, and one turn for each source.
    for _ in range(9):
        taken += take_message(redis)
        relay.publish_due()
    assert waiting in taken


def test_backlogs_share_the_workers_evenly(site, relay, redis):
    sources = queue_up(site, ["a"] * BACKLOG + ["b"] * BACKLOG + ["c"] * BACKLOG)
    served = Counter()
    for _ in range(12):
        relay.publish_due()
        served.update(sources[event] for event in take_message(redis))
    assert served == {"a": 800, "b": 800, "c": 800}


def test_a_paused_source_is_not_published(site, relay, redis):
    site.cli("pause", "pay")
    *_, other = queue_up(site, ["pay", "other"])
    assert (relay.publish_due()[0], take_message(redis)) == (1, [other])


@pytest.mark.parametrize("backend", ["sqlite"])
def test_a_relay_without_tables_says_to_migrate(deploy):
    site = deploy()
    worker = site.start("worker")
    site.wait_until(lambda: "webhook_outbox. Has `webhook-inbox migrate` been run?" in worker.output, 30)
