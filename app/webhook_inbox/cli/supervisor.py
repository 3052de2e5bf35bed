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

from webhook_inbox.inbox import Inbox
from webhook_inbox.operations.errors import Impossible
from webhook_inbox.server.address import Address
from webhook_inbox.storage.sqlite import SQLite
from webhook_inbox.telemetry.log import log

STOP_SIGNALS = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP}
# With -P, no module in the current folder hides one that we import.
# Celery's warning about root would bury the greeting, and advises an option that `serve` doesn't have.
_COMMAND = (
    sys.executable,
    "-P",
    "-W",
    "ignore:You're running the worker with superuser",
    "-m",
    "webhook_inbox",
)


class Supervisor:
    def __init__(
        self, inbox: Inbox, address: Address, admin: Address | None, environ: dict[str, str]
    ) -> None:
        self._inbox = inbox
        self._address = address
        self._admin = admin
        self._environ = environ
        # Enough to answer every delivery that has arrived. gunicorn would also wait for idle connections.
        web = ["--bind", str(address), "--log-level", "warning", "--graceful-timeout", "4"]
        if isinstance(inbox.database, SQLite):
            # More would only queue for the one write lock.
            web += ["--workers", "1"]
        self._commands: dict[str, list[str]] = {"web": web, "worker": []}
        if inbox.environment.redis_url:
            self._commands["relay"] = []
        self._children: dict[str, subprocess.Popen[bytes]] = {}
        self._stop_requests = 0

    def run(self, on_ready: Callable[[], None]) -> int:
        """Keeps the roles running until a signal asks it to stop. Returns the exit code."""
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

        self._children[role] = subprocess.Popen(
            [*_COMMAND, role, *self._commands[role]],
            env=self._environ,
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
