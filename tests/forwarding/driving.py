import json

from tests.support.destination import FORWARD_SECRET
from tests.support.waiting import wait_until
from webhook_inbox.forwarding.limiter import Limiter
from webhook_inbox.forwarding.sender import Sender
from webhook_inbox.storage.tables import FORWARD_CHANNEL
from webhook_inbox.worker.after_commit import load_after_commit_handlers

ENV = {"FORWARD_SECRET": FORWARD_SECRET}
_IN_FLIGHT = "SELECT 1 FROM webhook_outbox WHERE destination = :name AND (published OR claim IS NOT NULL)"


def forward(url, *lines, name="out", on="event", source="pay"):
    """A handler's table."""
    keys = [f"source = {json.dumps(source)}", f'on = "{on}"', f'forward = "{url}"', *lines]
    if not any(line.startswith("secret_env") for line in lines):
        keys.append('secret_env = "FORWARD_SECRET"')
    return "\n".join([f"\n[handlers.{name}]", *keys, ""])


def after_commit(function, *lines, name="out", on="event", source="pay"):
    """The table of a handler that calls a function of hooks.py."""
    keys = [f"source = {json.dumps(source)}", f'on = "{on}"', f'call = "hooks:{function}"', *lines]
    return "\n".join([f"\n[handlers.{name}]", "after_commit = true", *keys, ""])


def send_round(site, *names):
    """Sends what the limiter lets out now, waits for the answers, and returns how many there were."""
    inbox, total = site.inbox, 0
    functions = load_after_commit_handlers(inbox.config, inbox.application)
    sender = Sender(inbox.database, inbox.config, functions)
    for name in names or ["out"]:
        if leased := Limiter(inbox.database, inbox.config.settings.destinations).lease(
            FORWARD_CHANNEL + name
        ):
            total += len(leased)
            sender.send(name, [row.event for row in leased])
            # A sender that is stopping starts no call.
            wait_until(lambda name=name: name not in functions or not site.sql(_IN_FLIGHT, name=name))
    sender.stop()
    return total


def send_all(site, name="out"):
    """Processes and forwards all that is due."""
    site.settle()
    while send_round(site, name):
        pass


def forwards(site):
    """Each event's forward's status."""
    return dict(
        site.sql("SELECT event_id, f.status FROM webhook_forwards f JOIN webhook_events e ON e.id = event")
    )
