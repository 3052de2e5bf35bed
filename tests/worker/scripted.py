"""Handlers that write a row to `effects`, and note each call in a file that no rollback undoes."""

import json
import textwrap

from tests.support.site import PAY

QUICK_RETRIES = "[retry]\nmax_attempts = 3\nfirst_delay = 0.1\n"
_HOOKS = """
import os, signal, time
from pathlib import Path
from sqlalchemy import text

HERE = Path(__file__).parent

def called(event):
    with open(HERE / "calls", "a") as calls:
        calls.write(event.id + "\\n")

def write(event, session, handler="act", note=None):
    values = {{"id": event.id, "handler": handler, "note": note or event.resource_id}}
    session.execute(text("INSERT INTO effects VALUES (:id, :handler, :note)"), values)

def wait_for(name):
    while not (HERE / name).exists():
        time.sleep(0.01)

def act(event, session):
    is_odd = event.id.startswith("odd")
    if is_odd:
        called(event)
{before}
    write(event, session)
    if is_odd:
{after}
    else:
        called(event)

def __getattr__(handler):
    if handler.startswith("_"):
        raise AttributeError(handler)
    return lambda event, session: write(event, session, handler)
"""


def hooks(after="pass", before="pass"):
    """For events whose IDs start with "odd", `act` runs this code after and before it writes."""
    after, before = (textwrap.indent(textwrap.dedent(code), " " * 8) for code in (after, before))
    return _HOOKS.format(after=after, before=before)


def handler(name="act", on="event", **settings):
    settings = {"source": "pay", "on": on, "call": f"hooks:{name}", **settings}
    return f"[handlers.{name}]\n" + "".join(
        f"{key} = {json.dumps(value)}\n" for key, value in settings.items()
    )


def acting(after="pass", before="pass", more="", **settings):
    """The options of a site whose one handler is `act`."""
    return {"config": PAY + handler(**settings) + more, "hooks": hooks(after, before)}


def calls(site):
    path = site.folder / "calls"
    return path.read_text().split() if path.exists() else []


def release(site, name="go"):
    """Ends a handler's `wait_for(name)`."""
    (site.folder / name).touch()


def ran(site, name="act"):
    """The events for which the handler's write has been committed."""
    return [event_id for event_id, each in site.effects() if each == name]


def attempts(site, event_id):
    query = """
        SELECT result, error FROM webhook_attempts JOIN webhook_events ON id = event
        WHERE event_id = :id ORDER BY at
    """
    return site.sql(query, id=event_id)


def try_again(site):
    site.make_due()
    site.settle()


def results(site, event_id):
    return [result for result, _ in attempts(site, event_id)]


def send_each(site, *event_ids, **options):
    """Each to a resource of its own."""
    for event_id in event_ids:
        assert site.send(event_id, resource_id=f"r-{event_id}", **options) == 202
