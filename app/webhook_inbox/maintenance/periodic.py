"""Repeats one bounded pass in a thread of its own, so that no task delays another, or the relay.

Every relay runs every task. There is no leader, so a pass must be safe to run twice at once.
"""

import threading
from collections.abc import Callable

from webhook_inbox.storage.database import describe
from webhook_inbox.telemetry.log import log


class PeriodicTask:
    def __init__(self, name: str, every_seconds: float, one_pass: Callable[[], object]) -> None:
        self._name = name
        self._every_seconds = every_seconds
        self._one_pass = one_pass
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        # An unfinished pass loses nothing, so it isn't worth a long wait.
        self._thread.join(1)

    def _run(self) -> None:
        while not self._stopping.is_set():
            try:
                self._one_pass()
            except Exception as error:
                log("error", role="relay", task=self._name, error=describe(error))
            self._stopping.wait(self._every_seconds)
