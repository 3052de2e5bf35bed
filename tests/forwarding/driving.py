from tests.support.destination import FORWARD_SECRET
from webhook_inbox.forwarding.limiter import Limiter
from webhook_inbox.forwarding.sender import Sender
from webhook_inbox.storage.tables import FORWARD_CHANNEL

ENV = {"FORWARD_SECRET": FORWARD_SECRET}


def forward(url, *lines, name="out", on="event", source="pay"):
    """A handler's table."""
    keys = [f'source = "{source}"', f'on = "{on}"', f'forward = "{url}"', *lines]
    if not any(line.startswith("secret_env") for line in lines):
        keys.append('secret_env = "FORWARD_SECRET"')
    return "\n".join([f"\n[handlers.{name}]", *keys, ""])


def send_round(site, name="out"):
    """Sends what the gate lets out now, waits for the answers, and returns how many there were."""
    inbox = site.inbox
    leased = Limiter(inbox.database, inbox.config.settings.destinations).lease(FORWARD_CHANNEL + name)
    if leased:
        sender = Sender(inbox.database, inbox.config)
        sender.send(name, [row.event for row in leased])
        sender.stop()
    return len(leased)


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
