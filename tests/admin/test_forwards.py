"""Forwards and destinations as operators see and mend them, with real processes and a real destination."""

import json
import re
from contextlib import closing
from urllib.parse import urlencode

import pytest

from tests.admin.promtool import promtool
from tests.admin.shop import BEARER, check_answer, samples, words
from tests.support.destination import FORWARD_SECRET, Destination
from tests.support.site import PAY
from webhook_inbox.config.secrets import url_parts
from webhook_inbox.text.scrubbing import Scrubber

CONFIG = """
[handlers.erp]
source = "pay"
on = "event"
forward = "{url}/hush-path?key=hush-key"
secret_env = "ERP_SECRET"
breaker_failures = 2
breaker_seconds = 3600

[retry]
max_attempts = 1
"""
REPLY = "<b>no such\x1b[2J order</b>"


class Console:
    """Checks each API answer against the description, and that no answer gives away the destination's URL."""

    def __init__(self, site):
        self.site = site
        self.description = json.loads(self.fetch("/api/openapi.json"))

    def fetch(self, path, body=None, status=200, **headers):
        method = "GET" if body is None else "POST"
        answer = self.site.http.request(method, self.site.url + path, body=body, headers=BEARER | headers)
        assert answer.status == status, answer.data
        assert b"hush" not in answer.data
        return answer.data.decode()

    def api(self, method, rule, event_id=None, status=200, /, **given):
        path = rule.format(destination="erp", source="pay", event_id=event_id)
        path, body = (f"{path}?{urlencode(given)}", None) if method == "get" else (path, json.dumps(given))
        answer = json.loads(self.fetch(path, body, status))
        if status == 200:
            check_answer(self.description, self.description["paths"][rule][method], answer)
        return answer

    def submit(self, path, status=303, /, **fields):
        form = {"Content-Type": "application/x-www-form-urlencoded"}
        return self.fetch(path, urlencode(fields), status, **form)

    def statuses(self, **filters):
        listed = self.api("get", "/api/forwards", **filters)["forwards"]
        return {each["event_id"]: each["status"] for each in listed}

    def findings(self):
        return self.api("get", "/api/overview")["stages"][-1]["findings"]

    def send(self, *event_ids):
        for event_id in event_ids:
            self.site.send(event_id, resource_id=f"of-{event_id}")
            self.site.wait_for(event_id)


@pytest.fixture
def erp():
    with closing(Destination()) as destination:
        yield destination


@pytest.fixture
def console(deploy, erp):
    return Console(deploy(config=PAY + CONFIG.format(url=erp.url), env={"ERP_SECRET": FORWARD_SECRET}).up())


def test_dead_forwards_are_shown_everywhere_and_mended_singly_and_in_bulk(console, erp):
    site, one = console.site, "/api/forwards/{destination}/{source}/{event_id}"
    assert "No forwards yet" in console.fetch("/inbox/forwards")
    erp.answer = lambda request: (
        (404, {}, f"Cannot POST {request.path}".encode())
        if request.json["event_id"] == "e6"
        else (422, {}, REPLY.encode())
    )
    console.send("e1", "e2", "e3", "e4", "e5", "e6")
    site.settle()

    event = console.api("get", "/api/events/{source}/{event_id}", "e1")
    [attempt] = event["forwards"][0]["attempts"]
    assert (attempt["result"], attempt["status_code"], attempt["reply"]) == ("dead", 422, REPLY)
    page = f"/inbox/events/{event['id']}"
    for text in (site.cli("show", "e1").stdout, words(console.fetch(page))):
        assert all(part in text for part in ("Forward to erp", "HTTP 422", r"<b>no such\x1b[2J order</b>"))
        assert "hush" not in text
    causes = console.api("get", "/api/queue")["forwards"]
    assert [(each["cause"], each["count"]) for each in causes] == [("HTTP 422", 5), ("HTTP 404", 1)]
    assert causes[1]["example"]["attempts"][0]["reply"] == "Cannot POST [redacted]?[redacted]"
    assert re.search("Review 6 .* 5forwards HTTP 422 dead <b>no such", words(console.fetch("/inbox/queue")))
    assert console.findings() == ["erp: 6 forwards dead."]
    site.wait_until(lambda: samples(console.fetch("/metrics"))["inbox_forwards_total", "erp", "dead"] == 6)
    assert samples(console.fetch("/metrics"))["inbox_destination_forwards", "erp", "dead"] == 6

    first = console.api("get", "/api/forwards", limit=4)
    assert len(console.statuses(cursor=first["next_cursor"])) == 2
    assert console.statuses(q="of-e6") == console.statuses(cause="HTTP 404", since="1h") == {"e6": "dead"}
    assert console.statuses(destination="other") == console.statuses(until="1h") == {}

    erp.answer = lambda request: 200
    assert console.api("post", f"{one}/replay", "e1") == {"queued": True}
    console.api("post", f"{one}/discard", "e2")
    site.settle()
    assert "this one is delivered" in console.api("post", f"{one}/discard", "e1", 409)["error"]
    console.fetch("/api/forwards/other/pay/e1/replay", "{}", 404)
    console.submit(f"{page}/forwards/erp/replay")
    console.submit(f"/inbox/events/{event['id'] + 2}/forwards/erp/discard")
    site.settle()

    assert console.api("post", "/api/forwards/discard", cause="HTTP 404")["count"] == 1
    preview = console.fetch("/inbox/forwards/replay?status=dead")
    assert "Replay 2 forwards?" in preview
    form = dict(re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', preview))
    assert "Replayed 2 forwards" in console.submit("/inbox/forwards/replay", 200, **form)
    assert console.api("post", "/api/forwards/replay", None, 400)["error"]
    assert console.api("post", "/api/forwards/replay", resource_id="of-e2")["count"] == 1
    assert "Replayed 1 forward." in site.cli("forwards", "replay", "--cause", "HTTP 404", "-y").stdout
    site.settle()
    assert sorted(erp.delivered()) == ["e1", "e1", "e2", "e4", "e5", "e6"]
    assert [each["event_id"] for each in site.cli_json("forwards", "list", "--status", "discarded")] == ["e3"]

    assert "hush" not in site.cli("export").stdout

    site.sql("DELETE FROM webhook_deliveries")
    assert "pruned" in console.api("post", f"{one}/replay", "e1", 409)["error"]


@pytest.mark.parametrize("backend", ["postgresql"])
def test_a_destinations_pause_backlog_and_breaker_are_shown(console, erp):
    site = console.site
    console.submit("/inbox/destinations/erp/pause")
    console.send("e1", "e2")
    assert console.findings() == ["erp is paused, with 2 forwards waiting."]
    assert f"erp paused pay → {erp.url.removeprefix('http://')} " in words(console.fetch("/inbox"))
    assert samples(console.fetch("/metrics"))["inbox_destination_paused", "erp"] == 1
    one = "/api/forwards/{destination}/{source}/{event_id}/replay"
    assert console.api("post", one, "e1") == {"queued": False}
    assert erp.requests == []

    erp.answer = lambda request: 503
    console.api("post", "/api/destinations/{destination}/resume")
    site.settle()
    console.send("e3")
    [health] = console.api("get", "/api/destinations")["destinations"]
    assert (health["breaker"], health["waiting"], health["dead"]) == ("open", 1, 2)
    assert console.findings()[0] == "erp is down: its breaker is open, with 1 forward waiting."
    assert "next try in 59 min" in words(console.fetch("/inbox"))
    metrics = console.fetch("/metrics")
    assert samples(metrics)["inbox_destination_breaker_open", "erp"] == 1
    assert samples(metrics)["inbox_destination_oldest_waiting_seconds", "erp"] > 0

    assert console.api("post", "/api/destinations/{destination}/pause") == {"paused": True}
    console.submit("/inbox/destinations/erp/resume")
    assert not site.cli_json("forwards", "destinations")[0]["paused"]
    assert "Did you mean 'erp'" in console.fetch("/api/destinations/erpp/pause", "{}", 404)
    promtool("check", "metrics", input=metrics)


@pytest.mark.parametrize(
    ("url", "reply", "shown"),
    [
        ("https://a.example/", "see /docs", "see /docs"),
        ("https://a.example/in", "/in is not /invoices", "[redacted] is not /invoices"),
        ("https://a.example/in/0123456789abcdef", r"\/in\/0123456789abcdef", "[redacted]"),
        ("https://a.example?v=1&key=01234%2B6789abc", "v=1&amp;key=01234+6789abc", "[redacted]"),
    ],
)
def test_a_reply_does_not_repeat_its_destinations_url(url, reply, shown):
    assert Scrubber(url_parts(url))(reply) == shown
