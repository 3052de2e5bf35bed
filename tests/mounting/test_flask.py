"""`WebhookInbox`, with applications made in this process."""

import json
import os
import threading

import pytest
from flask import Flask, abort, request
from flask_migrate import Migrate
from flask_wtf import CSRFProtect

from tests.support.sender import envelope, sign
from tests.support.waiting import wait_until
from webhook_inbox.flask import WebhookInbox

pytestmark = pytest.mark.parametrize("backend", ["sqlite"])


@pytest.fixture
def app(local):
    app = Flask(__name__, static_folder=None)
    app.secret_key = "host"
    app.site = local()
    yield app
    app.extensions["webhook_inbox"].close()


def post(app, event_id="e1", size=0, path="/webhooks/pay"):
    signed = sign(envelope(event_id).ljust(size))
    return app.test_client().post(path, data=signed.body, headers=signed.headers)


def test_mounting_claims_one_route_and_reads_nothing(app):
    (app.site.folder / "inbox.toml").write_text("[app")
    (app.site.folder / ".env").write_text("FROM_OUR_DOTENV=1")
    Migrate(command="theirs").init_app(app)
    threads = set(threading.enumerate())
    WebhookInbox(app)
    assert [(rule.rule, rule.endpoint) for rule in app.url_map.iter_rules()] == [
        ("/webhooks/<source>", "webhook_inbox.receive")
    ]
    assert (list(app.cli.commands), list(app.extensions)) == (["theirs"], ["migrate", "webhook_inbox"])
    assert "FROM_OUR_DOTENV" not in os.environ
    assert set(threading.enumerate()) <= threads


@pytest.mark.parametrize("order", [(CSRFProtect, WebhookInbox), (WebhookInbox, CSRFProtect)])
def test_csrf_protection_lets_deliveries_pass(app, order):
    for extension in order:
        extension().init_app(app)
    assert post(app).status_code == 202


def test_one_extension_serves_several_applications(app):
    other, extension = Flask("other"), WebhookInbox(url_prefix="/a")
    extension.init_app(app)
    extension.init_app(other, url_prefix="/b")
    assert post(app, path="/a/webhooks/pay").status_code == 202
    assert post(other, path="/b/webhooks/pay").status_code == 200
    other.extensions["webhook_inbox"].close()


@pytest.mark.parametrize("size", [0, 200_000])
@pytest.mark.parametrize("hook", ["before_request", "after_request"])
@pytest.mark.parametrize("read", [lambda: request.get_json(), lambda: json.load(request.stream)])
def test_the_hosts_hooks_can_read_the_body_too(app, read, hook, size):
    seen = []
    getattr(app, hook)(lambda response=None: seen.append(read()["event_id"]) or response)
    WebhookInbox(app)
    assert (post(app, size=size).status_code, seen) == (202, ["e1"])
    assert len(app.site.event("e1").raw_payload) >= size


def test_a_hook_may_read_part_of_the_body(app):
    app.before_request(lambda: request.stream.read(10) and None)
    WebhookInbox(app)
    assert post(app).status_code == 202


def test_the_hosts_hooks_can_turn_a_delivery_away(app):
    app.before_request(lambda: abort(403))
    WebhookInbox(app)
    assert (post(app).status_code, app.site.statuses()) == (403, {})


def test_the_hosts_error_handlers_leave_refusals_alone(app):
    app.register_error_handler(Exception, lambda error: "sorry")
    WebhookInbox(app)
    assert post(app, size=6_000_000).status_code == 413
    assert post(app, path="/webhooks/nope").status_code == 404


def test_close_saves_the_counts_and_ends_the_threads(app):
    threads = set(threading.enumerate())
    WebhookInbox(app)
    assert post(app).status_code == 202
    app.extensions["webhook_inbox"].close()
    wait_until(lambda: set(threading.enumerate()) <= threads)
    assert app.site.sql("SELECT value FROM webhook_counters WHERE minute = 0 AND label = 'accepted'") == [
        (1,)
    ]
    assert post(app).status_code == 200
