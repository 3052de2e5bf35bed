"""Runs the roles as child processes for `serve`, and starts again any that dies."""

import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from http.client import HTTPConnection, HTTPException
from pathlib import Path

from app.inbox import Inbox
from app.operate.errors import Impossible
from app.storage.sqlite import SQLite
from app.telemetry.log import log
from app.web.address import Address

STOP_SIGNALS = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP}
# With -P, a user's app.py or tasks.py in the current folder doesn't hide ours.
# Celery's warning about root would bury the greeting, and advises an option that `serve` doesn't have.
_PYTHON = (sys.executable, "-P", "-W", "ignore:You're running the worker with superuser", "-m")
_PACKAGES = Path(__file__).parents[2]


class Supervisor:
    def __init__(self, inbox: Inbox, address: Address, admin: Address | None) -> None:
        self._inbox = inbox
        self._address = address
        self._admin = admin
        gunicorn = ["gunicorn", "-c", "python:app.gunicorn_conf", "--log-level", "warning"]
        # Enough to answer every delivery that has arrived. gunicorn would also wait for idle connections.
        gunicorn += ["--graceful-timeout", "4"]
        self._commands = {"web": [*gunicorn, "--bind", str(address)], "worker": ["tasks"]}
        if isinstance(inbox.database, SQLite):
            # More would only queue for the one write lock.
            self._commands["web"] += ["--workers", "1"]
        self._commands["web"].append("wsgi:app")
        if inbox.environment.redis_url:
            self._commands["relay"] = ["app.cli", "relay"]
        self._children: dict[str, subprocess.Popen[bytes]] = {}
        self._stop_requests = 0

    def run(self, on_ready: Callable[[], None]) -> int:
        """Until a signal asks it to stop. Returns the exit code."""
        _check(self._address, "--bind")
        if self._admin:
            _check(self._admin, "--admin-bind")
        for number in STOP_SIGNALS:
            # Under nohup, a hang-up is to be ignored.
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, self._request_stop)
        is_ready = False
        try:
            for role in self._commands:
                self._start(role)
            while not self._stop_requests:
                for role, child in self._children.items():
                    if child.poll() is not None:
                        if role == "web" and not is_ready:
                            return 1
                        log("role", role=role, state="restarting", exit_code=child.returncode)
                        self._start(role)
                if not is_ready and (is_ready := self._answers()):
                    on_ready()
                time.sleep(0.25)
            # After a hang-up there is no terminal to write to.
            with suppress(OSError):
                print("Finishing what is in progress. Ctrl-C again stops at once.", file=sys.stderr)
            return 0
        finally:
            self._stop()

    def _request_stop(self, *_: object) -> None:
        self._stop_requests += 1

    def _start(self, role: str) -> None:
        from celery.platforms import set_pdeathsig

        environment = {
            "INBOX_CONFIG": str(self._inbox.environment.config_path),
            "DATABASE_URL": self._inbox.database.engine.url.render_as_string(hide_password=False),
            "INBOX_ADMIN_BIND": str(self._admin or ""),
        }
        if role == "web":
            # It has all of our settings, and the .env of the folder that it runs in is someone else's.
            environment["PYTHON_DOTENV_DISABLED"] = "1"
        self._children[role] = subprocess.Popen(
            [*_PYTHON, *self._commands[role]],
            env=os.environ | environment,
            # gunicorn imports from its folder first, whatever -P says.
            cwd=_PACKAGES if role == "web" else None,
            stdin=subprocess.DEVNULL,
            # Ctrl-C reaches only us, so the children get the signal that drains them, also if we are killed.
            start_new_session=True,
            preexec_fn=lambda: set_pdeathsig("SIGTERM"),
        )

    def _answers(self) -> bool:
        connection = HTTPConnection(str(self._address.from_this_machine), timeout=1)
        try:
            connection.request("GET", "/healthz")
            return connection.getresponse().status == 200
        except (OSError, HTTPException):
            return False
        finally:
            connection.close()

    def _stop(self) -> None:
        for child in self._children.values():
            child.terminate()
        while running := [child for child in self._children.values() if child.poll() is None]:
            # A second Ctrl-C doesn't wait. What it cuts short is rolled back, and runs again later.
            if self._stop_requests > 1:
                for child in running:
                    os.killpg(child.pid, signal.SIGKILL)
            time.sleep(0.05)


def _check(address: Address, option: str) -> None:
    family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
    try:
        socket.create_server((address.host.strip("[]"), address.port), family=family).close()
    except OSError as error:
        raise Impossible(
            f"can't listen at {address}: {error.strerror}. Choose another address with {option}."
        ) from None
