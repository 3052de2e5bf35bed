"""Someone with an empty folder and no settings, who types what `serve` tells them to."""

import os
import re
import subprocess

from tests.support.processes import Process
from tests.support.waiting import free_port, wait_until

_SETTINGS = ("INBOX_", "DATABASE_URL", "REDIS_URL", "DEMO_SECRET", "FLASK_", "PYTHONPATH")


class Newcomer:
    def __init__(self, folder):
        self.folder = folder / "my inbox"
        self.folder.mkdir()
        self.port = free_port()
        self.env = {name: value for name, value in os.environ.items() if not name.startswith(_SETTINGS)}
        self._started = []

    def start(self, *command):
        log = self.folder.parent / f"serve-{len(self._started)}.log"
        command = [*command, "serve", "--bind", f"127.0.0.1:{self.port}"]
        self._started.append(Process(command, log, cwd=self.folder, env=self.env))
        return self._started[-1]

    def serve(self, *command):
        process = self.start(*command)
        wait_until(lambda: "Ctrl-C" in process.output or not process.is_running, 90, lambda: process.output)
        assert process.is_running, process.output
        return process

    def type(self, line):
        done = subprocess.run(
            line, shell=True, cwd=self.folder, env=self.env, capture_output=True, text=True, timeout=120
        )
        return done.stdout + done.stderr

    def follow(self, serving):
        """Types the two commands that `serve` printed, and sees the resource paid."""
        send, resource = re.search(r"in this folder:\n\n(.*)\n(.*)", serving.output).groups()
        assert ': 202 {"status":"accepted"}' in self.type(send)
        wait_until(lambda: '"log":"outcome"' in serving.output, message=lambda: serving.output)
        assert "paid" in self.type(resource)

    def close(self):
        for process in self._started:
            process.kill()
