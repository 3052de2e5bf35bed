"""The part of Celery's worker that takes messages from the broker."""

import time
from typing import Any

from celery.worker.consumer import Consumer
from celery.worker.state import maybe_shutdown

from webhook_inbox.storage.database import describe
from webhook_inbox.telemetry.log import log


class EagerConsumer(Consumer):  # type: ignore[misc]
    """Celery has no setting for its pauses between tries to reconnect, which grow to half a minute."""

    def ensure_connected(self, connection: Any) -> Any:
        connection.ensure_connection(_report, interval_start=1, interval_max=2, callback=maybe_shutdown)
        return super().ensure_connected(connection)

    def on_connection_error_after_connected(self, error: Exception) -> None:
        super().on_connection_error_after_connected(error)
        # A replica accepts the connection and refuses the first command, so Celery would never pause.
        _report(error, 1)
        time.sleep(1)


def _report(error: Exception, pause: float) -> None:
    log("error", role="worker", error=describe(error), retry_in=pause)
