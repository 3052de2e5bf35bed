"""One destination for several sources."""

from tests.forwarding.driving import ENV, forward, send_all
from tests.support.sender import envelope, sign
from tests.support.site import PAY

TWO = PAY + PAY.replace("pay]", "shop]").replace("PAY_SECRET", "SHOP_SECRET")
SECRETS = ENV | {"SHOP_SECRET": "the-secret-of-the-shop"}


def test_sources_with_the_same_ids_are_all_sent_and_do_not_supersede_each_other(local, destination):
    service = destination()
    site = local(config=TWO + forward(service.url, source=["pay", "shop"]), env=SECRETS)
    site.send("e1", "payment.pending")
    site.post(sign(envelope("e1", "payment.refunded"), secret=SECRETS["SHOP_SECRET"]), "shop")
    send_all(site)
    site.cli("forwards", "replay", "e1", "--source", "pay")
    send_all(site)

    sent = [(each.headers["webhook-source"], each.json["state"]) for each in service.requests]
    assert sent == [("pay", "pending"), ("shop", "refunded"), ("pay", "pending")]
    assert not any(each.json["superseded"] for each in service.requests)
    first, other, again = (each.headers["webhook-id"] for each in service.requests)
    assert first == again != other
    [listed] = site.cli_json("forwards", "destinations")
    assert (listed["source"], listed["sources"]) == (None, ["pay", "shop"])


def test_adding_a_source_keeps_the_order_of_waiting_forwards(local, destination):
    service = destination(lambda _: 400)
    site = local(config=TWO + forward(service.url), env=SECRETS)
    site.send("e1", "payment.pending")
    send_all(site)
    assert site.cli_json("forwards", "destinations")[0]["source"] == "pay"

    service.answer = lambda _: 200
    site.restart(TWO + forward(service.url, source=["shop", "pay"]))
    site.send("e2", "payment.paid")
    send_all(site)
    site.make_due()
    send_all(site)
    assert service.delivered() == ["e1", "e2"]
