"""The relay as a role: alone in its process, or beside the worker when the broker is in memory."""

import threading

from celery import Celery

from app.inbox import Inbox
from app.relay.broker import Publisher
from app.relay.relay import Relay
from app.telemetry.pulse import Pulse
from app.upkeep import alerts, retention
from app.upkeep.duty import Duty


class RelayRole:
    def __init__(self, inbox: Inbox, celery: Celery) -> None:
        self._duties = _start_duties(inbox)
        self._relay = Relay(inbox.database, Publisher(celery), inbox.config_without_secrets.settings)
        self._pulse = Pulse(inbox.database, "relay")
        self._thread = threading.Thread(target=self._relay.run, name="relay", daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._relay.stop()
        # A frozen database could hold it for ever, and an unfinished pass loses nothing.
        self._thread.join(5)
        for duty in self._duties:
            duty.stop()
        self._pulse.stop()


def _start_duties(inbox: Inbox) -> list[Duty]:
    database, settings = inbox.database, inbox.config_without_secrets.settings
    duties = [
        Duty("retention", retention.EVERY_SECONDS, lambda: retention.one_pass(database, settings.retention))
    ]
    if settings.alerts:
        duties.append(Duty("alerts", alerts.EVERY_SECONDS, alerts.Alerts(inbox, settings.alerts).send_due))
    return duties
