"""gunicorn's settings, for `webhook-inbox web` and for a checkout's `gunicorn wsgi:app`.

The master must not import the application: gevent patches the standard library after the fork.
"""

import importlib
import logging
import os
import sys
from typing import Any

from webhook_inbox.config.env_file import read_variables
from webhook_inbox.config.environment import Environment
from webhook_inbox.config.errors import ConfigError
from webhook_inbox.server.address import admin_address
from webhook_inbox.telemetry.log import log_to_standard_output


def _setting(name: str) -> str:
    """Only workers export .env: secrets exported here would outlive a reload, and hide the new ones."""
    try:
        # A worker would report its mistakes with a traceback.
        Environment.read()
    except ConfigError as error:
        sys.exit(f"Error: {error}")
    return read_variables().get(name, "")


# gevent, because a stalled sender then costs a socket and not a thread.
worker_class = "webhook_inbox.server.gunicorn_worker.KeepAliveWorker"
workers = int(_setting("WEB_CONCURRENCY") or min(os.cpu_count() or 1, 8))
worker_connections = 2000
# A load balancer answers 502 if we close a connection as it reuses it. Most close theirs in 60 to 120 s.
keepalive = 125
# The usual orchestrators kill after 30 s.
graceful_timeout = 25
http_parser = "fast"
# Each new instance on a machine would take over the last one's socket.
control_socket_disable = True
# Forwarding headers are not trusted, from anyone.
forwarded_allow_ips = ""


def nworkers_changed(server: Any, _new: int, _old: int | None) -> None:
    """Adds the operators' socket to those of `--bind`. No other hook runs before a reload binds, too."""
    os.environ["INBOX_ADMIN_BIND"] = _setting("INBOX_ADMIN_BIND")
    try:
        admin = admin_address()
    except ValueError as error:
        sys.exit(f"Error: {error}")
    if admin is None or str(admin) in server.cfg.bind[1:]:
        return
    if any(address[1:2] == (admin.port,) for address in server.cfg.address):
        sys.exit("Error: INBOX_ADMIN_BIND needs a port other than that of the webhooks.")
    server.cfg.set("bind", [*server.cfg.bind, str(admin)])


def on_starting(_server: Any) -> None:
    log_to_standard_output()
    # gunicorn has made its own handlers by now, with the streams that can block.
    for name, stream in (("gunicorn.access", sys.stdout), ("gunicorn.error", sys.stderr)):
        for handler in logging.getLogger(name).handlers:
            if type(handler) is logging.StreamHandler:
                handler.setStream(stream)


def post_worker_init(worker: Any) -> None:
    from webhook_inbox.server.web_role import start

    try:
        # Commands skip these imports. Here, making them later would hold up deliveries.
        importlib.import_module("webhook_inbox.storage.schema")
        _ = worker.wsgi.extensions["admin"].application
        worker.heartbeat = start(worker.wsgi)
    except ConfigError as error:
        print(f"Error: {error}", file=sys.stderr)
        # gunicorn's code for a worker that can't boot: the master stops, rather than start it again.
        sys.exit(3)
    # The user's application may have disabled every logger that existed when it was loaded.
    logging.getLogger("gunicorn.error").disabled = False


def worker_exit(_server: Any, worker: Any) -> None:
    if heartbeat := getattr(worker, "heartbeat", None):
        heartbeat.stop()
