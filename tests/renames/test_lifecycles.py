import pytest

from tests.forwarding.driving import ENV, forward, send_all
from tests.renames.deploying import (
    BY_ORDER,
    each,
    first,
    forget_record,
    lifecycle,
    play,
    refusal,
    replay,
    source,
    start,
)
from tests.support.site import PAY
from tests.worker.scripted import handler, hooks, ran

HANDLERS = first() + handler("notify", "transition")
# The lifecycle before, the one after, and the old name.
CHANGES = {
    "renamed": (lifecycle("sale"), ["order"], "sale"),
    "in place of the built-in": ("", ["order"], "payment"),
    "new resource": (lifecycle("order"), ["order", BY_ORDER], "order"),
    "both": ("", ["order", BY_ORDER], "payment"),
}


def paid_site(local, before="", handlers=HANDLERS, **options):
    site = local(config=PAY + before + handlers, hooks=hooks(), **options)
    play(site, "paid", "paid", order="o1")
    return site


def states(site):
    return sorted(site.sql("SELECT lifecycle, resource_id, state FROM webhook_resources"))


@pytest.mark.parametrize("has_record", [True, False])
@pytest.mark.parametrize("change", CHANGES)
def test_a_change_is_refused_until_renamed_from_carries_it(local, change, has_record):
    before, after, old = CHANGES[change]
    site = paid_site(local, before)
    if not has_record:
        forget_record(site)
    message = refusal(site, PAY + lifecycle(*after) + HANDLERS)
    assert "sources.pay.lifecycles.order: " in message and f'renamed_from = "{old}"' in message

    start(site, PAY + lifecycle(*after, renamed_from=old) + HANDLERS)
    assert states(site) == [("order", "o1" if BY_ORDER in after else "r1", "paid")]
    play(site, "paid again", "paid", order="o1")
    start(site, PAY + lifecycle(*after) + HANDLERS)
    play(site, "settled", "settled", order="o1")
    replay(site, "paid")
    assert (ran(site, "fulfil"), ran(site, "notify")) == (["paid"], ["paid", "settled"])


@pytest.mark.parametrize("change", CHANGES)
def test_resources_may_really_be_new(local, change):
    before, after, _ = CHANGES[change]
    site = paid_site(local, before)
    start(site, PAY + lifecycle(*after, renamed_from=[]) + HANDLERS)
    play(site, "settled", "settled", order="o1")
    assert ran(site, "fulfil") == ["paid", "settled"]
    start(site, PAY + lifecycle(*after) + lifecycle("unrelated", events="parcel.*") + HANDLERS)


def test_an_empty_list_left_in_the_file_excuses_no_later_change(local):
    site = paid_site(local, lifecycle(renamed_from=[]))
    assert "give it a new name" in refusal(
        site, PAY + lifecycle("order", BY_ORDER, renamed_from=[]) + HANDLERS
    )


def test_changes_that_can_repeat_nothing_need_no_declaration(local):
    site = paid_site(local, lifecycle())
    start(site, PAY + lifecycle() + lifecycle("parcel", events="parcel.*") + HANDLERS)
    start(site, PAY + lifecycle("gift", 'when = "data.gift"') + lifecycle() + HANDLERS)
    start(site, PAY + lifecycle("order", 'resource = "resource_id"') + HANDLERS)
    start(site, PAY + lifecycle("sale") + each())


def test_the_built_in_lifecycle_takes_over_again(local):
    site = paid_site(local, lifecycle("order", BY_ORDER))
    assert "'payment' now takes events that 'order' has ranked" in refusal(site, PAY + HANDLERS)
    start(site, PAY + '[sources.pay.lifecycles.payment]\nrenamed_from = "order"\n' + HANDLERS)
    play(site, "settled", "settled", order="o1")
    assert (ran(site, "fulfil"), states(site)) == (["paid"], [("payment", "r1", "settled")])


def test_a_lifecycle_that_takes_some_resources_leaves_the_others(local):
    site = paid_site(local)
    play(site, "gift", "paid", "r2", gift=True)
    start(site, PAY + lifecycle("gift", 'when = "data.gift"', renamed_from="payment") + HANDLERS)
    assert states(site) == [("gift", "r2", "paid"), ("payment", "r1", "paid")]
    play(site, "settled", "settled")
    play(site, "gift settled", "settled", "r2", gift=True)
    assert ran(site, "fulfil") == ["gift", "paid"]


def test_resources_merge_and_split_with_their_marks_and_forwards(local, destination):
    service = destination()
    handlers = HANDLERS + forward(service.url)
    site = paid_site(local, lifecycle(), handlers, env=ENV)
    play(site, "same order", "settled", "r2", order="o1")
    # Its new ID is the old ID of a resource that has been fulfilled.
    play(site, "split off", "paid", "r1", order="r2")
    start(site, PAY + lifecycle("order", BY_ORDER, renamed_from="order") + handlers)
    assert states(site) == [("order", "o1", "settled"), ("order", "r2", "paid")]
    send_all(site)
    assert sorted(service.delivered()) == ["paid", "same order", "split off"]
    replay(site, "split off")
    assert ran(site, "fulfil") == ["paid", "same order", "split off"]


@pytest.mark.parametrize("pruned", ["deliveries", "deliveries events"])
@pytest.mark.parametrize("before", ["sale", None])
def test_marks_and_states_outlive_bodies_and_receipts(local, pruned, before):
    site = paid_site(local, lifecycle(before) if before else "")
    for table in pruned.split():
        site.sql(f"DELETE FROM webhook_{table}")
    assert "renamed_from" in refusal(site, PAY + lifecycle() + HANDLERS)
    start(site, PAY + lifecycle(renamed_from=before or "payment") + HANDLERS)
    play(site, "late", "pending")
    play(site, "settled", "settled")
    assert (ran(site, "fulfil"), ran(site, "notify")) == (["paid"], ["paid", "settled"])


def test_a_new_resource_is_refused_while_a_mark_has_no_body_to_read_its_id_from(local):
    site, changed = (
        paid_site(local, lifecycle()),
        PAY + lifecycle("order", BY_ORDER, renamed_from="order") + HANDLERS,
    )
    site.sql("DELETE FROM webhook_deliveries")
    assert "different `resource`" in refusal(site, PAY + lifecycle("order", BY_ORDER) + HANDLERS)
    assert "1 of the `first` marks" in refusal(site, changed)
    site.restart(PAY + lifecycle() + HANDLERS)
    play(site, "other", "paid", "r2", order="o2")
    assert "1 of the `first` marks" in refusal(site, changed)
    site.sql("DELETE FROM webhook_firsts WHERE resource_id = 'r1'")
    start(site, changed)
    assert site.sql("SELECT resource_id FROM webhook_firsts") == [("o2",)]


def test_a_lifecycle_is_renamed_with_its_source(local):
    site = paid_site(local)
    renamed = source("shop", "pay") + first(source="shop")
    assert "'payment' has ranked" in refusal(site, renamed + lifecycle("order", BY_ORDER, source="shop"))
    start(site, renamed + lifecycle("order", BY_ORDER, source="shop", renamed_from="payment"))
    play(site, "settled", "settled", source="shop", order="o1")
    assert ran(site, "fulfil") == ["paid"]
