"""Renames among processes that are running."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import event

from tests.renames.deploying import each, first, play, refusal, source, start
from tests.support.site import PAY
from tests.worker.scripted import calls, hooks, ran, release
from webhook_inbox.inbox import Inbox
from webhook_inbox.renames import guard, startup
from webhook_inbox.storage.database import Busy
from webhook_inbox.worker.worker import Worker

OLD, NEW = PAY + first(), PAY + first("grant", "credit")


@pytest.mark.parametrize("has_noticed", [False, True])
def test_a_worker_with_the_old_names_runs_nothing(local, monkeypatch, has_noticed):
    monkeypatch.setattr(guard, "_RECHECK_SECONDS", 0 if has_noticed else 3600)
    site = local(config=OLD, hooks=hooks())
    inbox = Inbox()
    old = Worker(inbox.database, inbox.config)
    # It has started, and its handler has yet to run.
    old.process([0])
    start(site, NEW)
    play(site, "paid", "paid")
    site.send("settled", "payment.settled", at=2)
    site.sql("UPDATE webhook_outbox SET published = true")
    old.process([site.event("settled").id])
    old.close()
    assert site.sql("SELECT claim, published FROM webhook_outbox") == [(None, not has_noticed)]
    site.settle()
    assert (ran(site, "fulfil"), site.state()) == (["paid"], "settled")


def test_the_configuration_before_a_merge_cannot_come_back(local):
    before = PAY + first() + first("grant")
    site = local(config=before, hooks=hooks())
    play(site, "paid", "paid")
    start(site, NEW)
    assert "from before the latest rename" in refusal(site, before)


def test_a_rename_waits_for_workers_of_the_first_release(local):
    site = local(config=OLD, hooks=hooks())
    play(site, "paid", "paid")
    site.sql("INSERT INTO webhook_heartbeats VALUES ('worker', 'old', '2999-01-01 00:00:00.000000', NULL)")
    start(site, OLD + each())
    with pytest.raises(Busy, match="every worker of the earlier release"):
        start(site, NEW)
    site.sql("DELETE FROM webhook_heartbeats")
    play(site, "settled", "settled")
    assert (ran(site, "fulfil"), site.state()) == (["paid"], "settled")


def test_several_hosts_start_at_once(local):
    site = local(config=OLD, hooks=hooks())
    play(site, "paid", "paid")
    site.restart(source("shop", "pay") + first("grant", "credit", source="shop"))
    config, databases = site.inbox.config, [site.inbox.open_database() for _ in range(4)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda database: startup.prepare(database, config), databases))
    assert [database.generation for database in databases] == [1] * 4
    assert site.sql("SELECT source, handler FROM webhook_firsts") == [("shop", "grant")]


def test_with_nothing_to_do_start_up_reads_only_the_record(local):
    site = local(config=OLD, hooks=hooks())
    play(site, "paid", "paid")
    start(site, NEW)
    statements, database = [], site.inbox.database
    event.listen(database.engine, "before_cursor_execute", lambda *call: statements.append(call[2]))
    startup.prepare(database, site.inbox.config)
    assert statements and all(text.endswith("FROM webhook_names") for text in statements)


@pytest.mark.parametrize("backend", ["postgresql"])
def test_a_rolling_deploy_in_a_schema_of_its_own(deploy):
    schema = '[database]\nschema = "hooks"\n'
    site = deploy(config=schema + PAY + first(call="hooks:act"), hooks=hooks('wait_for("go")'))
    site.cli("migrate")
    site.start("web", "--workers", "1")
    site.start("relay")
    site.start("worker", "--concurrency", "2")
    site.wait_ready()
    site.send("odd", "payment.paid", "held")
    site.wait_until(lambda: calls(site))
    for number in range(10):
        site.send(f"paid-{number}", "payment.paid", f"r{number}")

    site.configure(schema + source("shop") + first("grant", call="hooks:act", source="shop"))
    refused = site.cli("worker", check=False)
    assert refused.returncode == 1 and "'shop' is new and 'pay' is gone" in refused.stderr

    site.configure(schema + source("shop", "pay") + first("grant", "credit", call="hooks:act", source="shop"))
    new = site.start("worker", "--concurrency", "2", name="new")
    site.wait_until(lambda: "is renamed to grant" in new.output)
    # The old web process takes all of these, while the old worker is in its handler.
    for number in range(10):
        site.send(f"paid-{number}", "payment.paid", f"r{number}")
        site.send(f"settled-{number}", "payment.settled", f"r{number}")
    release(site)
    site.wait_until(lambda: '"finished"' in new.output)
    site.send("odd", "payment.paid", "held")
    site.send("settled", "payment.settled", "held")
    site.wait_until(lambda: not site.sql("SELECT 1 FROM hooks.webhook_outbox"))
    resources = [note for (note,) in site.sql("SELECT note FROM effects")]
    assert sorted(resources) == ["held", *(f"r{number}" for number in range(10))]
    assert len(calls(site)) == 11
    stored = site.sql("SELECT source, status, count(*) FROM hooks.webhook_inbox GROUP BY 1, 2")
    assert stored == [("shop", "processed", 22)]


@pytest.mark.parametrize("backend", ["sqlite"])
def test_serve_refuses_and_then_renames(deploy):
    site = deploy(config=OLD, hooks=hooks()).up()
    site.send("paid")
    site.settle()
    site.processes["serve"].kill()
    site.configure(PAY + first("grant"))
    refused = site.cli("serve", "--bind", f"127.0.0.1:{site.port}", check=False)
    assert refused.returncode == 1 and "'grant' is new and 'credit' is gone" in refused.stderr
    site.configure(NEW)
    site.up().send("settled", "payment.settled")
    site.settle()
    assert (ran(site, "fulfil"), site.state()) == (["paid"], "settled")
