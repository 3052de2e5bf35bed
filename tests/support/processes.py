import os
import signal
import subprocess
from contextlib import suppress

import psutil


class Process:
    """A program we started, with its children, and its output in a file."""

    def __init__(self, command, log_path, **options):
        self.command = [str(part) for part in command]
        self.log_path = log_path
        self._options = options
        self.start()

    def start(self):
        with open(self.log_path, "ab") as log:
            self.popen = subprocess.Popen(
                self.command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
                **self._options,
            )

    @property
    def is_running(self):
        return self.popen.poll() is None

    @property
    def output(self):
        return self.log_path.read_text(errors="replace")

    def family(self):
        """The process and its descendants. Some of them leave its process group."""
        if self.is_running:
            with suppress(psutil.NoSuchProcess):
                parent = psutil.Process(self.popen.pid)
                return [parent, *parent.children(recursive=True)]
        return []

    def signal_all(self, number):
        for member in self.family():
            with suppress(psutil.NoSuchProcess):
                member.send_signal(number)

    def freeze(self):
        # Twice, for a child that was being forked the first time.
        self.signal_all(signal.SIGSTOP)
        self.signal_all(signal.SIGSTOP)

    def thaw(self):
        self.signal_all(signal.SIGCONT)

    def kill(self):
        self.freeze()
        self.signal_all(signal.SIGKILL)
        self.popen.wait()

    def stop(self, number=signal.SIGTERM):
        """Signals the first process alone, and returns its exit code."""
        if self.is_running:
            os.kill(self.popen.pid, number)
        return self.popen.wait(90)
