"""A small shop's inbox, whose handler fails on request, and an operator who has the token."""

import html
import json
import re
from decimal import Decimal

from jsonschema import Draft202012Validator
from prometheus_client.parser import text_string_to_metric_families

from tests.support.site import ADMIN_TOKEN
from webhook_inbox.telemetry import counters

CONFIG = """
[sources.pay]
provider = "generic"
keys = [{ id = "1", env = "PAY_SECRET" }]
redact = ["card"]

[handlers.book]
source = "pay"
on = "event"
call = "hooks:book"

[retry]
max_attempts = 1
"""
HOOKS = """
import builtins
from pathlib import Path

def book(event, session):
    error = event.payload["data"].get("raise")
    if error and not Path(__file__).with_name("mended").exists():
        raise getattr(builtins, error)(f"no account for {event.resource_id}")
"""
BEARER = {"Authorization": f"Bearer {ADMIN_TOKEN}"}


def mend(site):
    (site.folder / "mended").touch()


def check_answer(description, operation, answer):
    schema = operation["responses"]["200"]["content"]["application/json"]["schema"]
    Draft202012Validator(description | schema).validate(answer)


def samples(metrics):
    return {
        (sample.name, *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(metrics)
        for sample in family.samples
    }


def words(page):
    """What a page says, without its markup."""
    return " ".join(html.unescape(re.sub(r"<[^>]*>", "", page)).split())


class Operator:
    def __init__(self, site):
        self._site = site

    def get(self, path, status=200, /, **query):
        counters.flush(self._site.inbox.database)
        answer = self._site.client.get(path, query_string=query or None, headers=BEARER)
        assert answer.status_code == status, answer.text
        return answer

    def read(self, path, status=200, /, **query):
        return json.loads(self.get(path, status, **query).text, parse_float=Decimal)

    def act(self, path, expect=200, **body):
        answer = self._site.client.post(path, json=body, headers=BEARER)
        assert answer.status_code == expect, answer.text
        return answer.json

    def text(self, path, status=200, /, **query):
        return words(self.get(path, status, **query).text)

    def event_page(self, event_id):
        [(row,)] = self._site.sql("SELECT id FROM webhook_events WHERE event_id = :id", id=event_id)
        return f"/inbox/events/{row}"
