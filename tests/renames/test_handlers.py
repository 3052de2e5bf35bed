import pytest

from tests.forwarding.driving import ENV, after_commit, forward, forwards, send_all
from tests.renames.deploying import each, first, forget_record, play, refusal, replay, source, start
from tests.support.site import PAY
from tests.worker.scripted import hooks, ran
from webhook_inbox.config.errors import ConfigError


@pytest.fixture(params=["recorded", "from the first release"])
def site(local, request):
    site = local(config=PAY + first() + each(), hooks=hooks())
    play(site, "paid", "paid")
    if request.param != "recorded":
        forget_record(site)
    return site


def assert_nothing_repeats(site, event_id="settled"):
    play(site, event_id, "settled")
    replay(site, "paid")
    assert ran(site, "fulfil") == ["paid"]
    assert ran(site, "book").count("paid") == 1


def test_renamed_handlers_keep_what_they_have_done(site):
    config = PAY + first("grant", "credit") + each("books", "ledger")
    site.restart(config)
    assert "the handler credit of pay is renamed to grant" in " ".join(site.cli("check").stdout.split())
    assert site.sql("SELECT handler FROM webhook_firsts") == [("credit",)]
    start(site, config)
    assert_nothing_repeats(site)
    assert site.cli_json("show", "paid")["handled"] == ["grant", "books"]
    start(site, PAY + first("grant") + each("books"))
    assert_nothing_repeats(site, "again")
    play(site, "other", "paid", "r2")
    assert ran(site, "fulfil") == ["other", "paid"]


def test_a_rename_that_is_not_declared_is_refused(site):
    message = refusal(site, PAY + first("grant", call="hooks:moved") + each("books", "leger"))
    assert "handlers.grant: the handler 'grant' is new and 'credit' is gone" in message
    assert "handlers.books: the handler 'books' is new and 'ledger' is gone" in message
    assert 'renamed_from = "credit"' in message and "renamed_from = []" in message
    assert site.send("settled", "payment.settled") == 202
    site.sql("UPDATE webhook_outbox SET published = true")
    site.worker.process([site.event("settled").id])
    assert site.event("settled").status == "received"


def test_a_handler_may_really_be_new(site):
    start(site, PAY + first("grant", []) + each())
    play(site, "settled", "settled")
    assert ran(site, "fulfil") == ["paid", "settled"]
    start(site, PAY + first("grant") + each())


def test_adding_and_removing_need_no_declaration(site):
    start(site, PAY + first() + each() + first("more", call="hooks:more"))
    start(site, PAY + first() + first("unused", call="hooks:more"))
    start(site, PAY + first() + each("unrelated", call="hooks:unrelated"))
    start(site, PAY + each("of_another_kind", call="hooks:other"))
    start(site, PAY + first() + each())
    assert_nothing_repeats(site)


def test_a_function_that_comes_back_under_a_new_name_is_refused(local):
    site = local(config=PAY + first(), hooks=hooks())
    play(site, "paid", "paid")
    start(site, PAY)
    assert "'credit' is gone" in refusal(site, PAY + first("grant"))


def test_chains_of_renames_and_renaming_back(site):
    start(site, PAY + first("b", "credit") + each())
    start(site, PAY + first("c", ["credit", "b"]) + each())
    assert_nothing_repeats(site)
    assert "'c' is gone" in refusal(site, PAY + first("credit") + each())
    assert "'c' is gone" in refusal(site, PAY + first("b", "credit") + each())
    start(site, PAY + first("credit", "c") + each())
    assert_nothing_repeats(site, "again")
    start(site, PAY + first("b", "credit") + each())
    assert_nothing_repeats(site, "once more")


def test_an_old_name_can_be_used_again(site):
    renamed, unrelated = PAY + first("grant", "credit") + each(), first("credit", call="hooks:gift")
    assert "'credit' is still in the file" in refusal(site, renamed + unrelated)
    start(site, renamed)
    start(site, renamed + unrelated)
    assert_nothing_repeats(site)
    assert ran(site, "gift") == ["settled"]
    start(site, PAY + first("award", ["credit", "grant"]) + each())
    assert sorted(site.sql("SELECT handler FROM webhook_firsts")) == [("award",), ("credit",)]


def test_handlers_merge_and_split_by_source(local):
    both = PAY + source("shop").replace("PAY_", "SHOP_")
    config = both + first("a") + first("b") + first("c", source="shop")
    site = local(config=config, hooks=hooks(), env={"SHOP_SECRET": "the-secret-of-the-shop"})
    play(site, "paid", "paid")
    site.sql("INSERT INTO webhook_firsts VALUES ('r1', 'shop', 'payment', 'c', 'theirs')")
    marks = "SELECT source, handler FROM webhook_firsts ORDER BY source"
    start(site, both + first("all", ["a", "b", "c"], source=["pay", "shop"]))
    assert site.sql(marks) == [("pay", "all"), ("shop", "all")]
    assert site.cli_json("show", "paid")["handled"] == ["all"]
    assert "'all' is gone" in refusal(site, both + first("all") + first("own", source="shop"))
    start(site, both + first("all") + first("own", "all", source="shop"))
    assert site.sql(marks) == [("pay", "all"), ("shop", "own")]
    with pytest.raises(ConfigError, match=r"handlers\.x is renamed from 'all' too"):
        start(site, both + first("x", "all") + first("y", "all"))


def test_a_destination_keeps_its_queue_its_pause_and_its_ids(local, destination):
    status = [500]
    service = destination(lambda request: status[0])
    retry = "[retry]\nmax_attempts = 1\n"
    site = local(config=PAY + retry + forward(service.url), env=ENV)
    play(site, "dead", "paid", "r2")
    send_all(site)
    play(site, "a", "pending")
    play(site, "b", "paid")
    site.cli("forwards", "pause", "out")
    status[0] = 200

    moved = forward(service.url, 'renamed_from = "out"', name="erp", source="shop")
    start(site, source("shop", "pay") + retry + moved)
    send_all(site, "erp")
    assert forwards(site) == {"dead": "dead", "a": "waiting", "b": "waiting"}
    site.cli("forwards", "resume", "erp")
    site.make_due()
    send_all(site, "erp")
    for options in ([], ["--force"]):
        replay(site, "dead", *options)
        send_all(site, "erp")
    sent = [(each.json["event_id"], each.headers["webhook-id"]) for each in service.requests]
    assert [name for name, _ in sent] == ["dead", "a", "b", "dead", "dead"]
    assert len(set(sent)) == 3
    assert site.sql("SELECT DISTINCT destination FROM webhook_forward_attempts") == [("erp",)]


def test_a_waiting_after_commit_call_is_made_once(local):
    code = "def mail(event):\n    with open('mailed', 'a') as file:\n        file.write(event.id)"
    site = local(config=PAY + after_commit("mail"), hooks=code)
    play(site, "a", "paid")
    start(site, PAY + after_commit("mail", 'renamed_from = "out"', name="receipt"))
    replay(site, "a")
    send_all(site, "receipt")
    assert (site.folder / "mailed").read_text() == "a"
