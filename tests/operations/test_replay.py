from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.sender import envelope, sign
from tests.support.site import PAY
from tests.support.waiting import wait_until
from tests.worker.scripted import acting, calls, handler, hooks, ran, release, results, try_again
from webhook_inbox.config.environment import Environment
from webhook_inbox.inbox import Inbox
from webhook_inbox.operations import actions

ALL_FOUR = (
    PAY
    + handler("ledger")
    + handler("mirror", "update")
    + handler("notify", "transition")
    + handler("fulfil", "first", states=["@paid"])
)
UNTIL_FIXED = "assert (HERE / 'fixed').exists()"


def lifecycle(ranks, state="data.status"):
    return f'[sources.pay.lifecycles.payment]\nevents = ["payment.*"]\nstate = "{state}"\nranks = {ranks}\n'


def replay(site, *arguments):
    output = site.cli("replay", *arguments).stdout
    site.settle()
    return output


def pending_then_paid(site):
    site.send("a", "payment.pending")
    site.send("b", "payment.paid")
    site.settle()


def test_a_dead_event_is_replayed_once_its_handler_is_fixed(local):
    site = local(**acting(UNTIL_FIXED, more="[retry]\nmax_attempts = 2\nfirst_delay = 1000\n"))
    site.send("odd")
    try_again(site)
    try_again(site)
    assert "queued" in replay(site, "odd")
    # With a full set of attempts.
    assert results(site, "odd") == ["failed", "dead", "failed"]
    release(site, "fixed")
    replay(site, "odd")
    shown = site.cli_json("show", "odd")
    assert (shown["status"], shown["outcome"], shown["last_error"]) == ("processed", "applied", None)
    assert [(each["action"], each["operator"][:3]) for each in shown["actions"]] == [("replay", "cli")] * 2
    assert (ran(site), site.state()) == (["odd"], "paid")


def test_repeating_a_replay_repeats_no_effect_and_rewrites_no_history(local):
    site = local(config=ALL_FOUR, hooks=hooks())
    pending_then_paid(site)
    history = "SELECT event_id, status, outcome, previous_state FROM webhook_events ORDER BY 1"
    before = site.effects(), site.sql(history)
    for event_id in "abab":
        site.cli("replay", event_id)
        assert "already" in replay(site, event_id)
    assert (site.effects(), site.sql(history)) == before


def test_force_repeats_handlers_but_not_first_and_never_backwards(local):
    site = local(config=ALL_FOUR, hooks=hooks())
    pending_then_paid(site)
    replay(site, "b", "--force")
    replay(site, "a", "--force")
    assert ran(site, "ledger") == ["a", "a", "b", "b"]
    assert ran(site, "mirror") == ran(site, "notify") == ["a", "b", "b"]
    assert (ran(site, "fulfil"), site.state()) == (["b"], "paid")


def test_new_handlers_are_backfilled(local):
    site = local()
    pending_then_paid(site)
    site.send("c", "payment.paid", "r2")
    site.send("d", "payment.refunded", "r2")
    site.send("e", "customer.created")
    site.settle()
    assert site.event("e").status == "ignored"
    site.restart(ALL_FOUR, hooks())
    replay(site, "--source", "pay", "--yes")
    assert ran(site, "ledger") == ["a", "b", "c", "d", "e"]
    assert ran(site, "mirror") == ran(site, "notify") == ["b", "d"]
    # Once for the resource that is still paid, and not for the refunded one.
    assert site.sql("SELECT note FROM effects WHERE handler = 'fulfil'") == [("r1",)]
    assert set(site.statuses().values()) == {"processed"}


def test_a_quarantined_event_is_read_under_todays_configuration(local):
    site = local(config=PAY + lifecycle(["pending", "paid"]))
    site.send("a", data={"status": "disputed"})
    site.settle()
    replay(site, "a")
    assert site.event("a").status == "quarantined"
    site.restart(PAY + lifecycle(["pending", "paid", "disputed"]))
    replay(site, "a")
    assert (site.event("a").status, site.state()) == ("processed", "disputed")


def test_replaying_after_an_edit_of_the_ranks_corrects_the_state(local):
    site = local(config=PAY + lifecycle(["x", "y"]))
    site.send("a", data={"status": "x"})
    site.send("b", data={"status": "y"})
    site.settle()
    site.restart(PAY + lifecycle(["y", "x"]))
    replay(site, "b")
    assert site.state() == "x"


def test_replaying_after_a_change_of_path_forgets_the_old_readings(local):
    ranks = ["w", "x", "y", "z"]
    site = local(config=PAY + lifecycle(ranks, "data.wrong"))
    site.send("a", data={"wrong": "y", "right": "w"})
    site.send("b", data={"wrong": "z", "right": "x"})
    site.settle()
    site.restart(PAY + lifecycle(ranks, "data.right"))
    replay(site, "--resource", "r1", "--yes")
    assert site.state() == "x"


def test_what_cannot_be_replayed_says_why(local, monkeypatch):
    monkeypatch.setenv("OTHER_SECRET", "another-secret")
    site = local(config=PAY + PAY.replace("pay", "other").replace("PAY", "OTHER"))
    site.post(sign(envelope("a"), secret="another-secret"), "other")
    site.send("a")
    site.settle()

    def refusal(*arguments):
        done = site.cli("replay", *arguments, check=False)
        assert done.returncode != 0
        return done.stderr

    assert "no event" in refusal("nothing")
    assert "--source" in refusal("a")
    assert "filter" in refusal()
    site.sql("DELETE FROM webhook_deliveries")
    assert "pruned" in refusal("a", "--source", "pay")
    assert "pruned" in replay(site, "--source", "pay", "--yes")
    assert site.sql("SELECT * FROM webhook_actions") == []


@pytest.mark.parametrize("ending", ["pass", "assert (HERE / 'calls').read_text().count('odd') > 2"])
def test_a_replay_during_a_retry_has_one_effect(local, ending):
    during = "if (HERE / 'retrying').exists(): wait_for('go')\nelse: event.retry(after=1000)"
    site = local(**acting(ending, before=during))
    site.send("odd")
    site.settle()
    release(site, "retrying")
    [(row,)] = site.sql("SELECT id FROM webhook_events")

    def race():
        try:
            wait_until(lambda: len(calls(site)) == 2)
            replayed = pool.submit(actions.replay, site.inbox.database, [row], "test")
            # PostgreSQL makes the replay wait for the handler. SQLite lets it through.
            is_blocked = "SELECT 1 FROM pg_stat_activity WHERE wait_event_type = 'Lock'"
            wait_until(lambda: replayed.done() or (not site.is_sqlite and site.sql(is_blocked)))
        finally:
            release(site)
        return replayed.result()

    with ThreadPoolExecutor(2) as pool:
        racing = pool.submit(race)
        try_again(site)
        assert racing.result() == 1
    site.settle()
    assert (site.event("odd").status, ran(site)) == ("processed", ["odd"])
    assert site.sql("SELECT * FROM webhook_outbox") == []


def test_replays_racing_real_workers_double_nothing(deploy):
    site = deploy(**acting("assert event.attempt > 1 or (HERE / 'fixed').exists()")).up()
    names = sorted(f"odd{number}" for number in range(100))
    database = Inbox(Environment(site.folder / "inbox.toml", site.env["DATABASE_URL"])).database

    def keep_replaying():
        return sum(actions.replay(database, range(1, 201), "test") for _ in range(150))

    with ThreadPoolExecutor(2) as pool:
        for number, name in enumerate(names):
            site.send(name, resource_id=f"r{number % 20}")
        site.wait_until(lambda: "failed" in site.statuses().values() or ran(site))
        replays = [pool.submit(keep_replaying) for _ in range(2)]
        site.wait_until(lambda: site.sql("SELECT 1 FROM webhook_actions LIMIT 1"))
        release(site, "fixed")
        assert sum(each.result() for each in replays)
    database.engine.dispose()
    site.settle()
    assert (ran(site), set(site.statuses().values())) == (names, {"processed"})
