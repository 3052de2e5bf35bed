"""The worker role: its Celery application, with the worker's start and stop tied to Celery's."""

import gc
import logging
import os
import signal
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any

import click
from celery import Celery, signals
from celery.app import app_or_default
from celery.apps.worker import install_worker_term_handler

from webhook_inbox.config.env_file import export_variables
from webhook_inbox.config.errors import ConfigError
from webhook_inbox.inbox import Inbox
from webhook_inbox.relay.broker import FORWARD_TASK, PROCESS_TASK, make_celery, refuse_cluster
from webhook_inbox.relay.role import RelayRole
from webhook_inbox.renames import startup
from webhook_inbox.telemetry.heartbeat import Heartbeat
from webhook_inbox.telemetry.log import log, log_to_standard_output
from webhook_inbox.telemetry.streams import drain
from webhook_inbox.telemetry.tracing import Tracing
from webhook_inbox.worker.handlers import load_handlers
from webhook_inbox.worker.worker import Worker

if TYPE_CHECKING:
    from webhook_inbox.forwarding.sender import Sender


def create_celery() -> Celery:
    with _exiting_on_mistakes():
        export_variables()
        inbox = Inbox()
    if command := click.get_current_context(silent=True):
        # The `celery` command would take the user's CELERY_WORKER_QUEUES, and the like, as its options.
        command.auto_envvar_prefix = None
    celery = make_celery(inbox.environment)
    celery.conf.worker_consumer = "webhook_inbox.server.consumer:EagerConsumer"
    role = WorkerRole(inbox, celery)

    def process(events: list[int]) -> None:
        """`events` are IDs of rows in webhook_events. A payload never passes through the broker."""
        role.process(events)

    def forward(events: list[int], destination: str) -> None:
        role.forward(destination, events)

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
        signals.worker_ready.connect(self._ready)
        signals.before_task_publish.connect(_share_current_celery)
        signals.worker_shutting_down.connect(_report_stopping)
        signals.worker_process_shutdown.connect(self._stop)
        signals.worker_shutdown.connect(self._stop)

    @cached_property
    def sender(self) -> "Sender":
        # Made at the first forward, so that a worker with none doesn't pay for its threads and imports.
        from webhook_inbox.forwarding.sender import Sender
        from webhook_inbox.worker.after_commit import load_after_commit_handlers

        functions = load_after_commit_handlers(self._inbox.config, self._inbox.application)
        sender = Sender(self._inbox.database, self._inbox.config, functions)
        self._running.append(sender)
        return sender

    def forward(self, destination: str, events: list[int]) -> None:
        if self._worker.guard.admits(events, destination):
            self.sender.send(destination, events)
        if self.sender.needs_restart:
            log("error", role="worker", error="after_commit calls are hung, so this process restarts")
            self._stop()
            # A normal exit could wait for the hung threads. Celery, or `serve`, starts a new process.
            os._exit(1)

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
        pools = ("prefork", "solo") if self._inbox.environment.redis_url else ("solo",)
        if not any(pool in str(sender.pool_cls) for pool in pools):
            raise SystemExit(f"Error: the pool must be {' or '.join(pools)}, or handlers have no time limit.")
        # Celery makes an empty one if there is none. It reads CELERY_BROKER_URL and celeryconfig.py.
        self._default_celery = app_or_default()
        with _exiting_on_mistakes():
            # Read once, so that every fork has the same.
            _config = self._inbox.config
            if self._inbox.environment.redis_url:
                refuse_cluster(self._celery)
        self._is_prefork = "prefork" in str(sender.pool_cls)
        if self._is_prefork:
            # Now, since Celery gives the pool's processes only seconds to start. The parent never imports
            # the user's code, so its forks share no connection that the code opens.
            _try_in_fork(self._prepare)

    def _prepare(self) -> None:
        self._load()
        with _exiting_on_mistakes():
            startup.try_to_prepare(self._inbox.database, self._inbox.config)

    def _load(self) -> None:
        """Imports the user's application and handlers."""
        # Celery's pool has made ours the default.
        self._default_celery.set_default()
        with _exiting_on_mistakes():
            load_handlers(self._inbox.config)
            _ = self._inbox.database
        # Their code may have disabled every logger that existed, and this one reports a task's crash.
        logging.getLogger("celery.app.trace").disabled = False
        _share_current_celery()
        # Celery adds their tasks to every application.
        for name in self._celery.tasks.keys() - {PROCESS_TASK, FORWARD_TASK}:
            self._celery.tasks.unregister(name)

    def _start_process(self, **_: Any) -> None:
        if self._is_prefork:
            self._load()
        else:
            # No sooner, or Celery's start-up would call the receivers meant for the user's own worker.
            self._prepare()
        self._worker = Worker(self._inbox.database, self._inbox.config)
        # Parsed payloads are many small objects, which frequent collections would walk again and again.
        gc.freeze()
        gc.set_threshold(20_000)
        self._running += [Tracing("worker"), Heartbeat(self._inbox.database, "worker")]

    def _ready(self, sender: Any, **_: Any) -> None:
        # The usual handler writes to standard output first, and would wait there for a stalled reader.
        install_worker_term_handler(sender.controller, verbose=False)
        broker = "redis" if self._inbox.environment.redis_url else "memory"
        log("role", role="worker", state="started", broker=broker)
        if not self._inbox.environment.redis_url:
            self._running.append(RelayRole(self._inbox, self._celery))

    def _stop(self, **_: Any) -> None:
        while self._running:
            self._running.pop().stop()
        # Celery's processes end without running exit hooks.
        drain()


@contextmanager
def _exiting_on_mistakes() -> Iterator[None]:
    """Celery logs and ignores an Exception from a signal's receiver, but lets SystemExit through."""
    try:
        yield
    except ConfigError as error:
        print(f"Error: {error}", file=sys.stderr)
        drain()
        raise SystemExit(1) from None


def _try_in_fork(function: Callable[[], None]) -> None:
    """Exits if the function does, or raises. Whatever else it does is left behind in the fork."""
    if not (pid := os.fork()):
        code = 1
        try:
            function()
            code = 0
        except Exception:
            traceback.print_exc()
        finally:
            drain()
            os._exit(code)
    if os.waitpid(pid, 0)[1]:
        raise SystemExit(1)


def _report_stopping(**_: Any) -> None:
    log("role", role="worker", state="stopping")


def _share_current_celery(**_: Any) -> None:
    """A new Celery application is current only in the thread that made it. Others use the default one."""
    app_or_default().set_default()


def _set_up_logging(loglevel: int, logfile: str | None, format: str, **_: Any) -> None:
    """In place of Celery's setup, which removes the user's handlers, and writes where it can block."""
    logging.basicConfig(level=loglevel, filename=logfile or None, format=format)
    logging.getLogger("celery").setLevel(loglevel)
