"""gunicorn's gevent worker, with a longer limit for an idle connection than for a new one's headers.

gunicorn has one setting for both. Its master imports this, so it imports nothing of the application.
"""

import socket
import time
from contextlib import suppress
from typing import Any

from gevent import getcurrent
from gunicorn.workers.ggevent import GeventWorker

_HEADER_SECONDS = 10
# With this share of the connections in use, idle ones make way.
_CROWDED = 0.75


class _Connection:
    """Entered for as long as gunicorn waits for a request's headers."""

    def __init__(self, client: socket.socket) -> None:
        self._client = client
        self.waiting_since: float | None = None
        self.has_sent_request = False
        self._has_expired = False

    def __enter__(self) -> None:
        self.waiting_since = time.monotonic()

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> bool:
        self.waiting_since, self.has_sent_request = None, True
        return self._has_expired and isinstance(error, OSError)

    def expire(self) -> None:
        """gevent ends the wait with an OSError. Left without a request, gunicorn closes the connection."""
        self._has_expired = True
        with suppress(OSError):
            self._client.shutdown(socket.SHUT_RDWR)


class KeepAliveWorker(GeventWorker):  # type: ignore[misc]
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        # By the greenlet that serves each.
        self._connections: dict[object, _Connection] = {}

    def handle(self, listener: Any, client: socket.socket, address: Any) -> None:
        self._connections[getcurrent()] = _Connection(client)
        try:
            super().handle(listener, client, address)
        finally:
            del self._connections[getcurrent()]

    def timeout_ctx(self) -> _Connection:
        return self._connections[getcurrent()]

    def notify(self) -> None:
        """gunicorn calls this every second, also while it stops."""
        super().notify()
        keeps_idle = self.alive and len(self._connections) < self.worker_connections * _CROWDED
        now = time.monotonic()
        for each in list(self._connections.values()):
            limit = self.cfg.keepalive if keeps_idle and each.has_sent_request else _HEADER_SECONDS
            if each.waiting_since is not None and now - each.waiting_since > limit:
                each.expire()
