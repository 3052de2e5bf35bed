"""Every built-in lifecycle ends each story in the right state, whatever order its events come in."""

from itertools import permutations

import pytest

from tests.providers.rig import FULFIL_HOOKS, deliver, fulfil, new_provider, provider
from tests.providers.stories import STORIES, adyen, session, stripe
from webhook_inbox.config.errors import ConfigError
from webhook_inbox.providers.profile import built_in, built_in_names
from webhook_inbox.ranks.order import compare


def signed(name, events):
    return [
        provider(name).sign(body, None if name == "generic" else f"e{number}", event_type)
        for number, (body, event_type) in enumerate(events)
    ]


def readings(name, delivery):
    """By lifecycle."""
    source = provider(name).source
    [item] = provider(name).receive(delivery).items
    [payload] = source.payloads(delivery.body, delivery.headers)
    fields = item.event_id, item.event_type, item.resource_id, item.occurred_at
    return {key: read for key, each in source.lifecycles.items() if (read := each.read(payload, *fields))}


@pytest.mark.parametrize("story", STORIES, ids=lambda story: "-".join(story[:3]))
def test_each_step_of_a_story_gives_its_state_in_every_arrival_order(story):
    name, lifecycle_name, _, is_paid = story
    lifecycle = provider(name).source.lifecycles[lifecycle_name]
    events, states = zip(*STORIES[story], strict=True)
    marks = []
    for delivery, state in zip(signed(name, events), states, strict=True):
        for key, reading in readings(name, delivery).items():
            assert (key, reading.resource_id) == (lifecycle_name, "r1")
            marks.append(reading.rank_key)
        for order in permutations(marks):
            head = None
            for mark in order:
                head = head if compare(lifecycle, mark, head).outcome == "stale" else mark
            assert head.state == state
    assert len({mark.event_id for mark in marks}) == len(marks)
    assert (states[-1] in lifecycle.states_named("@paid")) == is_paid


def test_every_built_in_lifecycle_has_a_story():
    names = [name for name in built_in_names() if not name.startswith("generic-")]
    assert {story[:2] for story in STORIES} == {
        (name, lifecycle) for name in names for lifecycle in built_in(name).lifecycles
    }


def test_every_story_told_backwards_ends_alike_through_the_worker(local):
    stories = {f"s{number}": story for number, story in enumerate(STORIES)}
    # Each source needs a secret of its own, so each story gets a provider of its own.
    senders = {key: new_provider(story[0]) for key, story in stories.items()}
    config = "".join(sender.table(key) for key, sender in senders.items())
    for key, (_, lifecycle, _, is_paid) in stories.items():
        handler = fulfil(lifecycle=lifecycle).replace("handlers.fulfil", f"handlers.{key}")
        config += handler.replace('"pay"', f'"{key}"') if is_paid else ""
    env = {variable: value for sender in senders.values() for variable, value in sender.env.items()}
    site = local(config=config, hooks=FULFIL_HOOKS, env=env)
    for key, story in stories.items():
        for number, ((body, event_type), _) in enumerate(reversed(STORIES[story])):
            event_id = None if story[0] == "generic" else f"e{number}"
            assert deliver(site, senders[key].sign(body, event_id, event_type), key).status_code < 300
    site.settle()
    assert dict(site.sql("SELECT source, state FROM webhook_resources")) == {
        key: STORIES[story][-1][1] for key, story in stories.items()
    }
    assert len(site.effects()) == sum(story[3] for story in STORIES)
    assert set(site.statuses().values()) <= {"processed", "ignored"}


@pytest.mark.parametrize(
    ("name", "event"),
    [
        ("stripe", stripe("charge.refunded", 0, status="succeeded")),
        ("stripe", stripe("invoice_payment.paid", 0, status="canceled")),
        ("stripe", stripe("invoice.upcoming", 0, resource=None, status="draft")),
        ("stripe", stripe("invoice.deleted", 0)),
        ("stripe", stripe("subscription_schedule.released", 0, status="released")),
        ("stripe", ({"id": "e", "type": "payment_intent.succeeded", "related_object": {"id": "pi_1"}}, "")),
        ("paddle", ({"event_type": "adjustment.created", "data": {"id": "a", "status": "approved"}}, "")),
        ("razorpay", ({"event": "payment.downtime.started", "payload": {"payment.downtime": {}}}, "")),
        ("razorpay", ({"event": "refund.created", "payload": {"refund": {"entity": {"id": "r"}}}}, "")),
        ("adyen", adyen("REPORT_AVAILABLE", 0)),
        ("adyen", adyen("NOTIFICATION_OF_CHARGEBACK", 0)),
        ("shopify", ({"id": 1}, "orders/delete")),
        ("shopify", ({"order_edit": {"id": 1, "order_id": 2}}, "orders/edited")),
        ("shopify", ({"id": 1, "order_id": 2, "status": "success"}, "order_transactions/create")),
        ("square", ({"type": "refund.updated", "data": {"id": "r", "object": {"refund": {}}}}, "")),
        ("github", ({"action": "queued", "workflow_job": {"id": 1, "status": "queued"}}, "workflow_job")),
        ("twilio", (b"CallSid=CA1&CallStatus=no-answer", "")),
        ("xendit", ({"id": "d1", "status": "COMPLETED"}, "")),
        ("xendit", ({"event": "payment_method.activated", "data": {"id": "m", "status": "ACTIVE"}}, "")),
        ("midtrans", ({"order_id": "o1", "status_code": "200", "gross_amount": "1.00"}, "")),
    ],
)
def test_a_related_object_or_an_event_with_no_status_is_not_ranked_and_not_held(name, event):
    assert readings(name, *signed(name, [event])) == {}


PURCHASE = [
    session("completed", 0, "paid"),
    stripe("payment_intent.succeeded", 0, "pi_1", status="succeeded"),
    stripe("charge.succeeded", 0, "ch_1", status="succeeded"),
    stripe("invoice.paid", 0, "in_1", status="paid"),
    stripe("invoice.payment_succeeded", 0, "in_1", status="paid"),
]


@pytest.mark.parametrize("backend", ["sqlite"])
@pytest.mark.parametrize(
    ("filters", "fulfilled"),
    [
        ({"lifecycle": "checkout_session"}, "r1"),
        ({"lifecycle": "invoice"}, "in_1"),
        ({"events": ["payment_intent.*", "charge.succeeded"]}, "pi_1"),
        ({"states": ["@fulfillable"]}, "r1"),
    ],
)
def test_one_stripe_purchase_is_fulfilled_once(local, filters, fulfilled):
    site = provider("stripe").site(local, fulfil(**filters), FULFIL_HOOKS)
    for delivery in signed("stripe", PURCHASE):
        deliver(site, delivery)
    site.settle()
    assert site.effects() == [(fulfilled, "fulfil")]


@pytest.mark.parametrize(
    ("name", "filters", "choices"),
    [
        ("stripe", {}, "checkout_session, payment_intent, invoice"),
        ("stripe", {"states": ["succeeded"]}, "payment_intent, refund"),
        ("stripe", {"events": ["*.succeeded", "*.paid"]}, "checkout_session, payment_intent, invoice"),
        ("stripe", {"events": ["invoice.paid", "checkout.*"]}, "checkout_session, invoice"),
        ("xendit", {}, "invoice, payment"),
    ],
)
def test_a_first_handler_that_could_fulfil_twice_stops_start_up(load, name, filters, choices):
    with pytest.raises(ConfigError, match=f"handlers.fulfil.lifecycle: .* each of {choices}, and"):
        load(provider(name).table() + fulfil(**filters), provider(name).env)


@pytest.mark.parametrize("name", ["generic", "adyen", "midtrans", "paddle", "razorpay", "shopify", "square"])
def test_paid_needs_no_lifecycle_where_a_purchase_is_one_resource(load, name):
    assert load(provider(name).table() + fulfil(), provider(name).env).settings.handlers["fulfil"].states
