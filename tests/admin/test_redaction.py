"""A hidden value or a configured secret is in nothing that an operator reads."""

import json

import pytest

from tests.forwarding.driving import ENV, after_commit, forward, send_all
from tests.maintenance.ageing import let_pass, prune
from tests.support.sender import SECRET
from tests.support.site import PAY
from tests.worker.scripted import handler
from webhook_inbox.admin.admin_limits import LARGEST_BODY
from webhook_inbox.providers.redaction import REDACTED, Redactor

EMAIL = "ann@example.com"
HIDE = 'redact = ["email"]\n'
ONCE = "[retry]\nmax_attempts = 1\n"
HOOKS = """
import os
from sqlalchemy import text

def insert(event, session):
    for _ in range(2):
        session.execute(text("INSERT INTO people VALUES (:email)"), event.payload["data"])

def refuse(event, session=None):
    event.give_up(f"no user {event.payload['data'].pop('email')}")

def chain(event):
    try:
        int(event.payload["data"].pop("email"))
    except ValueError as error:
        raise LookupError(os.environ["PAY_SECRET"]) from error
"""
on_sqlite = pytest.mark.parametrize("backend", ["sqlite"])


def everything(site, operator):
    pages = ["/api/events", "/api/forwards", "/api/events/pay/e1", "/inbox/queue", "/inbox/events"]
    pages += [operator.event_page("e1"), "/inbox/resources/pay?id=r1"]
    return "".join(operator.get(page).text for page in pages) + site.cli("export").stdout


@pytest.mark.parametrize("backend", ["postgresql"])
def test_a_broken_constraint_is_named_without_its_value(site, operator, logged):
    site.sql("CREATE TABLE people (email text UNIQUE)")
    site.restart(PAY + HIDE + handler("insert") + ONCE, HOOKS)
    site.send("e1", data={"email": EMAIL})
    site.settle()
    assert "Key (email)=([redacted]) already exists" in site.event("e1").last_error
    assert EMAIL not in f"{everything(site, operator)}{logged()}{site.sql('SELECT * FROM webhook_attempts')}"


@on_sqlite
def test_an_after_commit_handlers_chained_error_is_stored_without_values_or_secrets(site):
    site.restart(PAY + HIDE + after_commit("chain") + ONCE, HOOKS)
    site.send("e1", data={"email": EMAIL})
    send_all(site)
    [(error, traceback)] = site.sql("SELECT error, reply FROM webhook_forward_attempts")
    assert error == "LookupError: [redacted]"
    assert "base 10: '[redacted]'" in traceback
    assert SECRET not in traceback


@on_sqlite
def test_a_reply_repeats_no_value_or_header(site, operator, destination, monkeypatch):
    service = destination(lambda sent: (422, {}, sent.headers["authorization"][7:].encode() + sent.body))
    for name, value in (ENV | {"ERP": "Bearer t0k3n-of-erp"}).items():
        monkeypatch.setenv(name, value)
    site.restart(PAY + HIDE + forward(service.url, 'headers = { Authorization = { env = "ERP" } }') + ONCE)
    site.send("e1", data={"email": EMAIL})
    send_all(site)
    shown = everything(site, operator)
    assert "superseded" in operator.read("/api/events/pay/e1")["forwards"][0]["attempts"][0]["reply"]
    assert EMAIL not in shown
    assert "t0k3n" not in shown


@pytest.mark.parametrize("padding", [0, LARGEST_BODY])
def test_redact_covers_earlier_errors_and_follows_the_running_process(site, operator, padding):
    site.restart(PAY + handler("refuse"), HOOKS)
    site.send("e1", data={"email": EMAIL, "note": f"for {EMAIL}", "pad": "x" * padding})
    site.settle()
    site.restart(PAY + HIDE + handler("refuse"))
    assert EMAIL not in everything(site, operator)
    [group] = operator.read("/api/queue")["events"]
    assert site.cli_json("list", "--cause", group["cause"])[0]["event_id"] == "e1"
    site.configure(PAY)
    event = operator.read("/api/events/pay/e1")
    assert (event["last_error"], event["payload"]["data"]["email"]) == ("no user [redacted]", REDACTED)


def test_a_discarded_events_error_expires_with_its_body(site):
    site.send("e1", data={"raise": "KeyError"})
    site.settle()
    site.cli("discard", "e1")
    let_pass(site, 91)
    assert prune(site)["bodies"] == 1
    assert site.event("e1").last_error is None


@on_sqlite
def test_credential_headers_stored_earlier_are_not_shown(site, operator):
    site.send("e1")
    kept = {"idempotency-key": "1", "x-event-key": "2", "x-webhook-key-id": "3"}
    keys = dict.fromkeys(["x-access-key", "x-functions-key", "ocp-apim-subscription-key"], "k")
    site.sql("UPDATE webhook_deliveries SET headers = :headers", headers=json.dumps(kept | keys))
    assert operator.read("/api/events/pay/e1")["headers"] == kept


def test_a_forms_fields_are_hidden_in_either_notation():
    hidden = ["customer[email]", "card[number]", "card.number", "card[0][number]", "email[]"]
    form = dict.fromkeys([*hidden, "order[number]"], "1") | {"json": '{"email":"a"}'}
    assert Redactor(["email", "card.number"]).shown(form, []) == dict.fromkeys(hidden, REDACTED) | {
        "order[number]": "1",
        "json": '{"email":"[redacted]"}',
    }
