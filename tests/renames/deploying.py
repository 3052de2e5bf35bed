"""Configurations before and after a rename, and what start-up makes of them."""

import json

import pytest

from tests.support.site import PAY
from tests.worker.scripted import handler
from webhook_inbox.config.errors import ConfigError
from webhook_inbox.renames import startup

BY_ORDER = 'resource = "data.order"'


def source(name="pay", renamed_from=None):
    return PAY.replace("pay]", f"{name}]") + _renamed(renamed_from)


def first(name="credit", renamed_from=None, **settings):
    """Whatever its name, it writes effects as `fulfil`."""
    settings = {"states": ["@paid"], "call": "hooks:fulfil", **settings}
    return handler(name, "first", **settings) + _renamed(renamed_from)


def each(name="ledger", renamed_from=None, **settings):
    return handler(name, **{"call": "hooks:book", **settings}) + _renamed(renamed_from)


def lifecycle(name="order", *lines, renamed_from=None, source="pay", events="payment.*"):
    table = f"""
        [sources.{source}.lifecycles.{name}]
        events = ["{events}"]
        ranks = ["pending", "paid", "settled", "refunded"]
        groups.paid = ["paid", "settled"]
    """
    return "\n".join([*map(str.strip, table.splitlines()), *lines, _renamed(renamed_from)])


def _renamed(names):
    return "" if names is None else f"renamed_from = {json.dumps(names)}\n"


def start(site, config):
    site.restart(config)
    startup.prepare(site.inbox.database, site.inbox.config)


def refusal(site, config):
    """The message, which `check` must give too."""
    with pytest.raises(ConfigError) as refused:
        start(site, config)
    checked = site.cli("check", "--json", check=False)
    [finding] = [each for each in json.loads(checked.stdout)["checks"] if each["name"] == "names"]
    assert (checked.returncode, finding["result"]) == (1, "fail")
    assert finding["evidence"] == " ".join(str(refused.value).split())
    return finding["evidence"]


def play(site, event_id, state, resource="r1", source="pay", **data):
    at = ["pending", "paid", "settled", "refunded"].index(state)
    assert site.send(event_id, f"payment.{state}", resource, at, data, source=source) == 202
    site.settle()


def replay(site, *arguments):
    site.cli("replay", *arguments)
    site.settle()


def forget_record(site):
    """Leaves the database as the first release, which kept no record, would have."""
    site.sql("DELETE FROM webhook_names")
