"""A reader of the manual, who types its commands in a project's folder."""

import os
import shlex
import subprocess

import sqlalchemy
import urllib3

from tests.support.processes import Process
from tests.support.waiting import free_port, is_listening, wait_until


class Shell:
    """It inherits no setting, and puts a free port in place of the manual's 8000."""

    def __init__(self, folder, bin_folders, database, **env):
        self.folder, self.port = folder, free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        path = os.pathsep.join([*map(str, bin_folders), os.defpath])
        self.options = {"cwd": folder, "env": {"PATH": path, "HOME": folder, "INBOX_URL": self.url, **env}}
        self.engine = sqlalchemy.create_engine(database)
        self.http = urllib3.PoolManager(maxsize=8, retries=False, timeout=30)
        self.processes = {}

    def type(self, lines):
        """Returns what they printed."""
        command = ["sh", "-e", "-c", self._with_port(lines)]
        done = subprocess.run(
            command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=300, **self.options
        )
        assert done.returncode == 0, done.stdout + self._logs()
        return done.stdout

    def start(self, lines):
        """Runs each as if in a terminal of its own, and waits for the one that is a web server."""
        for line in lines.splitlines():
            command = shlex.split(self._with_port(line), comments=True)
            log = self.folder / f"{len(self.processes)}.log"
            self.processes[" ".join(command)] = Process(command, log, **self.options)
        self.wait_until(lambda: is_listening(self.port))

    def process(self, start_of_command):
        (found,) = [each for line, each in self.processes.items() if line.startswith(start_of_command)]
        return found

    def add(self, name, text):
        with (self.folder / name).open("a") as file:
            file.write(f"\n{text}")

    def request(self, method, path, **options):
        return self.http.request(method, self.url + path, **options)

    def sql(self, statement):
        with self.engine.begin() as connection:
            return [tuple(row) for row in connection.exec_driver_sql(statement)]

    def settle(self):
        """Waits until the inbox has nothing left to do, retries included."""
        self.wait_until(lambda: not self.sql("SELECT 1 FROM webhook_outbox"))

    def wait_until(self, condition):
        return wait_until(condition, message=self._logs)

    def _with_port(self, text):
        return text.replace("8000", str(self.port))

    def _logs(self):
        return "".join(f"\n--- {line}\n{each.output[-3000:]}" for line, each in self.processes.items())

    def stop(self):
        self.http.clear()
        while self.processes:
            self.processes.popitem()[1].kill()

    def close(self):
        self.stop()
        self.engine.dispose()
