"""The worker role: its Celery application, with the worker's start and stop tied to Celery's."""

import gc
import logging
import signal
from functools import cached_property
from typing import TYPE_CHECKING, Any

from celery import Celery, signals

from webhook_inbox.config.errors import ConfigError
from webhook_inbox.inbox import Inbox
from webhook_inbox.relay.broker import FORWARD_TASK, PROCESS_TASK, make_celery
from webhook_inbox.relay.role import RelayRole
from webhook_inbox.telemetry.heartbeat import Heartbeat
from webhook_inbox.telemetry.log import log_to_standard_output
from webhook_inbox.telemetry.streams import drain
from webhook_inbox.telemetry.tracing import Tracing
from webhook_inbox.worker.handlers import load_handlers
from webhook_inbox.worker.worker import Worker

if TYPE_CHECKING:
    from webhook_inbox.forwarding.sender import Sender


def create_celery() -> Celery:
    inbox = Inbox()
    celery = make_celery(inbox.environment)
    celery.conf.worker_consumer = "webhook_inbox.server.consumer:EagerConsumer"
    role = WorkerRole(inbox, celery)

    def process(events: list[int]) -> None:
        """`events` are IDs of rows in webhook_events. A payload never passes through the broker."""
        role.process(events)

    def forward(events: list[int], destination: str) -> None:
        role.sender.send(destination, events)

    # Shared tasks would be added to the user's Celery application too.
    celery.task(process, name=PROCESS_TASK, shared=False)
    celery.task(forward, name=FORWARD_TASK, shared=False)
    return celery


class WorkerRole:
    def __init__(self, inbox: Inbox, celery: Celery) -> None:
        self._inbox = inbox
        self._celery = celery
        self._running: list[Heartbeat | RelayRole | Sender | Tracing] = []
        signals.setup_logging.connect(_set_up_logging)
        signals.worker_init.connect(self._check)
        signals.worker_process_init.connect(self._start_process)
        signals.worker_ready.connect(self._start_embedded_relay)
        signals.worker_process_shutdown.connect(self._stop)
        signals.worker_shutdown.connect(self._stop)

    @cached_property
    def sender(self) -> "Sender":
        # Made at the first forward, so that a worker with none doesn't pay for its threads and imports.
        from webhook_inbox.forwarding.sender import Sender

        sender = Sender(self._inbox.database, self._inbox.config)
        self._running.append(sender)
        return sender

    def process(self, events: list[int]) -> None:
        if not self._inbox.environment.redis_url:
            return self._worker.process(events)
        # A SIGTERM sent to the whole group is for the parent, which lets this message finish first.
        previous = signal.signal(signal.SIGTERM, lambda *_: None)
        try:
            return self._worker.process(events)
        finally:
            signal.signal(signal.SIGTERM, previous)

    def _check(self, sender: Any, **_: Any) -> None:
        log_to_standard_output()
        # Celery logs and ignores any Exception from here, but lets SystemExit through.
        pools = ("prefork", "solo") if self._inbox.environment.redis_url else ("solo",)
        if not any(pool in str(sender.pool_cls) for pool in pools):
            raise SystemExit(f"Error: the pool must be {' or '.join(pools)}, or handlers have no time limit.")
        try:
            load_handlers(self._inbox.config)
        except ConfigError as error:
            raise SystemExit(f"Error: {error}") from None

    def _start_process(self, **_: Any) -> None:
        self._worker = Worker(self._inbox.database, self._inbox.config)
        # Parsed payloads are many small objects, which frequent collections would walk again and again.
        gc.freeze()
        gc.set_threshold(20_000)
        self._running += [Tracing("worker"), Heartbeat(self._inbox.database, "worker")]

    def _start_embedded_relay(self, **_: Any) -> None:
        if not self._inbox.environment.redis_url:
            self._running.append(RelayRole(self._inbox, self._celery))

    def _stop(self, **_: Any) -> None:
        while self._running:
            self._running.pop().stop()
        # Celery's processes end without running exit hooks.
        drain()


def _set_up_logging(loglevel: int, logfile: str | None, format: str, **_: Any) -> None:
    """In place of Celery's setup, which removes the user's handlers, and writes where it can block."""
    logging.basicConfig(level=loglevel, filename=logfile or None, format=format)
    logging.getLogger("celery").setLevel(loglevel)
