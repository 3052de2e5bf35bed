"""The relay as a role: alone in its process, or beside the worker when the broker is in memory."""

import threading

from celery import Celery

from webhook_inbox.inbox import Inbox
from webhook_inbox.maintenance import alerts, retention
from webhook_inbox.maintenance.periodic import PeriodicTask
from webhook_inbox.relay.broker import Publisher
from webhook_inbox.relay.relay import Relay
from webhook_inbox.telemetry.heartbeat import Heartbeat


class RelayRole:
    def __init__(self, inbox: Inbox, celery: Celery) -> None:
        self._tasks = _start_tasks(inbox)
        self._relay = Relay(inbox.database, Publisher(celery), inbox.config_without_secrets.settings)
        self._heartbeat = Heartbeat(inbox.database, "relay")
        self._thread = threading.Thread(target=self._relay.run, name="relay", daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._relay.stop()
        # A frozen database could hold it for ever, and an unfinished pass loses nothing.
        self._thread.join(5)
        for task in self._tasks:
            task.stop()
        self._heartbeat.stop()


def _start_tasks(inbox: Inbox) -> list[PeriodicTask]:
    database, settings = inbox.database, inbox.config_without_secrets.settings
    tasks = [
        PeriodicTask(
            "retention", retention.EVERY_SECONDS, lambda: retention.one_pass(database, settings.retention)
        )
    ]
    if settings.alerts:
        tasks.append(
            PeriodicTask("alerts", alerts.EVERY_SECONDS, alerts.Alerts(inbox, settings.alerts).send_due)
        )
    return tasks
