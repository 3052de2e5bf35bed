from functools import partial
from typing import Any

from celery.worker.consumer import Consumer


class EagerConsumer(Consumer):  # type: ignore[misc]
    """Celery has no setting for its pauses between tries to reconnect, which grow to half a minute."""

    def ensure_connected(self, connection: Any) -> Any:
        connection.ensure_connection = partial(connection.ensure_connection, interval_start=1, interval_max=2)
        return super().ensure_connected(connection)
