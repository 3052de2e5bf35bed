from datetime import UTC, datetime

import pytest
from standardwebhooks import Webhook

from tests.forwarding.driving import ENV, forward, send_all
from tests.support.destination import FORWARD_SECRET
from tests.support.sender import envelope, sign
from tests.support.site import PAY
from webhook_inbox.config.errors import ConfigError
from webhook_inbox.maintenance.alerts import Alerts
from webhook_inbox.telemetry import counters

FAILING = '[handlers.fail]\nsource = "pay"\non = "event"\ncall = "hooks:fail"\n'
HOOKS = "def fail(event, session): event.give_up('<!channel> ' + event.id)"


def alerts_to(url, *lines):
    return "\n".join(["\n[alerts]", f'url = "{url}"', *lines, ""])


def send_due(site):
    return Alerts(site.inbox, site.inbox.config.settings.alerts).send_due()


def kinds(request):
    return {(alert["kind"], alert["subject"]) for alert in request.json["alerts"]}


def test_an_alert_is_sent_once_a_period_and_only_while_it_holds(local, destination):
    chat = destination()
    config = PAY + FAILING + alerts_to(chat.url, 'secret_env = "FORWARD_SECRET"')
    site = local(config=config, hooks=HOOKS, env=ENV)
    assert send_due(site) == 0
    site.send("e1")
    site.settle()
    assert [send_due(site), send_due(site)] == [1, 0]
    [request] = chat.requests
    assert Webhook(FORWARD_SECRET).verify(request.body, request.headers)["text"].endswith("dead events: 1.")
    assert b"channel" not in request.body

    end_period = "UPDATE webhook_alerts SET due_at = '2000-01-01 00:00:00.000000'"
    site.sql(end_period)
    assert send_due(site) == 1
    site.sql(end_period)
    site.cli("discard", "e1")
    assert send_due(site) == 0


def test_all_that_is_wrong_comes_in_one_request(local, destination):
    chat, down = destination(), destination(lambda _: 500)
    config = PAY + forward(down.url, "breaker_failures = 1") + "[retry]\nmax_attempts = 1"
    site = local(
        config=config + alerts_to(chat.url, "backlog_seconds = 0.001", "signature_failures = 3"), env=ENV
    )
    site.send("e1", "payment.pending")
    site.send("e2")
    send_all(site)
    site.send("e3")
    for _ in range(3):
        site.post(sign(envelope("forged"), secret="wrong"))
    counters.flush(site.inbox.database)
    send_due(site)

    [request] = chat.requests
    assert kinds(request) == {
        ("backlog", "pay"),
        ("signature_failures", "pay"),
        ("dead_forwards", "out"),
        ("breaker_open", "out"),
        ("forward_backlog", "out"),
    }


def test_an_alert_that_fails_is_due_again_sooner_than_one_that_was_sent(local, destination):
    chat = destination(lambda _: 500)
    site = local(config=PAY + FAILING + alerts_to(chat.url), hooks=HOOKS)
    site.send("e1")
    site.settle()
    assert [send_due(site), send_due(site), len(chat.requests)] == [0, 0, 1]

    [(name, due_at)] = site.sql("SELECT name, due_at FROM webhook_alerts")
    wait = datetime.fromisoformat(str(due_at)).replace(tzinfo=UTC) - datetime.now(UTC)
    assert name == "dead_events:pay" and 0 < wait.total_seconds() <= 60


@pytest.mark.parametrize("backend", ["sqlite"])
def test_a_secret_url_is_checked_and_not_echoed(local):
    site = local(config=PAY + '[alerts]\nurl_env = "CHAT"', env={"CHAT": "http://example.com/hidden"})
    with pytest.raises(ConfigError, match="use https://") as refusal:
        send_due(site)
    assert "hidden" not in str(refusal.value)


def test_the_relay_sends_alerts_by_itself(deploy, destination):
    chat = destination()
    site = deploy(
        config=PAY + FAILING + '[alerts]\nurl_env = "CHAT"', hooks=HOOKS, env={"CHAT": chat.url}
    ).up()
    site.send("e1")
    assert kinds(site.wait_until(lambda: chat.requests)[0]) == {("dead_events", "pay")}
