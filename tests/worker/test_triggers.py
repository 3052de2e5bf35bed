"""Which handlers run for an event, and what they are given."""

import ast
from datetime import UTC, datetime

import pytest
from sqlalchemy.exc import IntegrityError

from tests.support.sender import envelope, sign
from tests.support.site import PAY
from tests.worker.scripted import acting, handler, hooks, ran, try_again

FULFIL = handler("fulfil", "first", states=["@paid"])
ALL_FOUR = PAY + handler("ledger") + handler("mirror", "update") + handler("notify", "transition") + FULFIL


@pytest.fixture(params=["one message", "a message each"])
def play(request):
    def play(site, *events):
        for event_id, state, at in events:
            assert site.send(event_id, f"payment.{state}", at=at) == 202
            if request.param == "a message each":
                site.settle()
        site.settle()

    return play


def test_each_trigger_runs_for_its_own_events(local, play):
    site = local(config=ALL_FOUR, hooks=hooks())
    play(
        site,
        ("a", "pending", 1),
        ("b", "pending", 2),
        ("c", "paid", 3),
        ("d", "created", 0),
        ("e", "settled", 4),
    )
    assert ran(site, "ledger") == ["a", "b", "c", "d", "e"]
    assert ran(site, "mirror") == ["a", "b", "c", "e"]
    assert ran(site, "notify") == ["a", "c", "e"]
    assert ran(site, "fulfil") == ["c"]


def test_two_ids_that_both_say_paid(local, play):
    site = local(config=ALL_FOUR, hooks=hooks())
    play(site, ("a", "paid", 1), ("b", "paid", 2))
    assert [site.event(each).outcome for each in "ab"] == ["applied", "unchanged"]
    assert ran(site, "notify") == ran(site, "fulfil") == ["a"]


def test_first_runs_once_when_settled_overtakes_paid(local, play):
    site = local(config=ALL_FOUR, hooks=hooks())
    play(site, ("a", "settled", 2), ("b", "paid", 1))
    assert ran(site, "fulfil") == ["a"]
    assert site.cli_json("show", "b")["passed_over"] == []


def test_a_first_handler_that_a_refund_shuts_out_is_shown(local, play):
    site = local(config=ALL_FOUR, hooks=hooks())
    play(site, ("a", "refunded", 2), ("b", "paid", 1))
    assert ran(site, "fulfil") == []
    history = site.cli_json("resource", "pay", "r1")["history"]
    assert [event["passed_over"] for event in history] == [[], ["fulfil"]]


def test_the_database_refuses_a_second_first(local):
    site = local(config=PAY + FULFIL, hooks=hooks())
    site.send("a")
    site.settle()
    with pytest.raises(IntegrityError):
        site.sql("INSERT INTO webhook_firsts VALUES ('r1', 'pay', 'payment', 'fulfil', 'b')")


def test_update_is_told_of_a_tie_in_either_order(local, play):
    site = local(**acting("write(event, session, 'tie', str(event.ambiguous))", on="update"))
    play(site, ("odd2", "paid", 1), ("odd3", "paid", 1), ("odd1", "paid", 1), ("odd4", "paid", 0))
    assert site.sql("SELECT event_id, note FROM effects WHERE handler = 'tie' ORDER BY 1") == [
        ("odd1", "True"),
        ("odd2", "False"),
        ("odd3", "True"),
    ]


def test_filters(local):
    config = (
        PAY
        + handler("invoices", events=["invoice.*"])
        + handler("paid", states=["paid"])
        + handler("large", when="data.amount > `100`")
        + handler("both", events=["invoice.*"], when="data.amount > `100`")
    )
    site = local(config=config, hooks=hooks())
    site.send("a", "invoice.created", data={"amount": 101})
    site.send("b", "order.settled", data={"amount": 100})
    site.send("c", "invoice.paid")
    site.send("d", "customer.created", data={"amount": 500})
    site.send("e", "customer.created")
    site.settle()
    assert ran(site, "invoices") == ["a", "c"]
    # The event's own state counts, although it is stale.
    assert ran(site, "paid") == ["c"]
    assert ran(site, "large") == ["a", "d"]
    assert ran(site, "both") == ["a"]
    assert (site.event("d").status, site.event("e").status) == ("processed", "ignored")


def test_handlers_run_in_the_files_order_and_see_each_others_writes(local):
    count = "write(event, session, 'saw', str(session.scalar(text('SELECT count(*) FROM effects'))))"
    site = local(config=PAY + handler("zebra") + handler() + handler("ant"), hooks=hooks(count))
    site.send("odd")
    site.settle()
    assert site.sql("SELECT note FROM effects WHERE handler = 'saw'") == [("2",)]


def test_what_a_handler_is_given(local):
    site = local(
        **acting("""
            names = "source id type resource_id raw outcome ambiguous previous_state state attempt lifecycle"
            seen = {name: getattr(event, name) for name in names.split()}
            seen |= {"at": event.occurred_at.isoformat(), "data": repr(event.payload["data"])}
            (HERE / "seen").write_text(repr(seen))
        """)
    )
    body = envelope("odd", "payment.pending", at=5, data={"id": 2**70 + 1, "amount": "?"})
    body = body.replace(b'"?"', b"0.10000000000000000001")
    site.send("a", "payment.paid")
    site.post(sign(body))
    site.settle()
    assert ast.literal_eval((site.folder / "seen").read_text()) == {
        "source": "pay",
        "id": "odd",
        "type": "payment.pending",
        "resource_id": "r1",
        "raw": body,
        "outcome": "stale",
        "ambiguous": False,
        "previous_state": "paid",
        "state": "paid",
        "attempt": 1,
        "lifecycle": "payment",
        "at": datetime(2026, 1, 1, 0, 0, 5, tzinfo=UTC).isoformat(),
        "data": f"{{'id': {2**70 + 1}, 'amount': Decimal('0.10000000000000000001')}}",
    }


def test_first_is_not_skipped_silently_when_an_edited_table_moves_a_resource_into_its_states(local):
    config = PAY + '[handlers.once]\nsource = "pay"\non = "first"\nstates = ["paid"]\ncall = "hooks:once"\n'
    config += '[sources.pay.lifecycles.payment]\nevents = ["payment.*"]\n'
    site = local(
        config=config + 'ranks = ["created", "paid", "pending"]', hooks="def once(event, session): ..."
    )
    site.send("e1", "payment.pending")
    site.send("e2", "payment.paid")
    site.settle()
    site.restart(config + 'ranks = ["created", "pending", "paid"]')
    site.send("e3", "payment.created")
    site.settle()
    passed_over = site.sql("SELECT passed_over FROM webhook_events WHERE event_id = 'e3'")
    assert (site.state(), passed_over) == ("paid", [("once",)])
    site.cli("replay", "e3")
    site.settle()
    assert site.sql("SELECT event_id FROM webhook_firsts") == [("e3",)]


def test_a_handler_cannot_change_the_next_ones_payload_or_headers(local):
    code = """
        def spoil(event, session):
            event.payload["data"]["lines"].append(3)
            event.headers.clear()

        def see(event, session):
            assert event.payload["data"] == {"lines": [1, 2]} and event.headers
    """
    site = local(config=PAY + handler("spoil") + handler("see"), hooks=code)
    site.send("a", data={"lines": [1, 2]})
    site.settle()
    assert site.statuses() == {"a": "processed"}


def test_one_handler_takes_several_sources_and_lifecycles(local):
    other = """
        [sources.other]
        provider = "generic"
        keys = [{ id = "1", env = "OTHER_SECRET" }]
        lifecycles.sale = { events = ["sale.*"], ranks = ["open", "won"], groups.paid = ["won"] }
    """
    fulfil = handler(
        "fulfil", "first", source=["pay", "other"], lifecycle=["payment", "sale"], states=["@paid"]
    )
    site = local(config=PAY + other + fulfil, hooks=hooks(), env={"OTHER_SECRET": "another secret"})
    site.send("a")
    for event_id in "bc":
        site.post(sign(envelope(event_id, "sale.won"), secret="another secret"), "other")
    site.settle()
    assert ran(site, "fulfil") == ["a", "b"]


def test_an_async_handler_is_in_the_transaction_and_keeps_its_loop(local):
    code = """
async def act(event, session, loops=set()):
    import asyncio
    loops.add(asyncio.get_running_loop())
    write(event, session)
    await asyncio.sleep(0)
    await asyncio.to_thread(write, event, session, "threaded")
    assert len(loops) == 1
    if event.attempt == 1:
        event.retry()
"""
    site = local(config=PAY + handler(), hooks=hooks() + code)
    site.send("a")
    site.settle()
    assert (site.event("a").status, site.effects()) == ("failed", [])
    try_again(site)
    assert site.effects() == [("a", "act"), ("a", "threaded")]


def test_a_context_variable_ends_with_its_handler(local):
    code = """
        import contextvars
        tenant = contextvars.ContextVar("tenant", default=None)

        def act(event, session):
            assert tenant.get() is None
            tenant.set(event.id)
    """
    site = local(config=PAY + handler(), hooks=code)
    site.send("a")
    site.send("b")
    site.settle()
    assert site.statuses() == {"a": "processed", "b": "processed"}
