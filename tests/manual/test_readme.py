"""The README, followed from an empty folder."""

import os
import re
import shlex
import sqlite3
import subprocess
from contextlib import closing, contextmanager

import pytest
import urllib3
from dotenv import dotenv_values

from tests.manual.pages import README, blocks, section
from tests.support.processes import Process
from tests.support.site import BIN
from tests.support.waiting import free_port, wait_until


class Newcomer:
    def __init__(self, folder):
        self.folder, self.port = folder, free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.options = {"cwd": folder, "env": {"PATH": f"{BIN}:{os.defpath}", "INBOX_URL": self.url}}

    @contextmanager
    def serving(self):
        """What `make run` runs."""
        command = ["flask", "inbox", "serve", "--bind", f"127.0.0.1:{self.port}"]
        (self.folder / "log").write_text("")
        server = Process(command, self.folder / "log", **self.options)
        try:
            wait_until(lambda: "is listening" in server.output, message=lambda: server.output)
            yield
        finally:
            server.kill()

    def type(self, line):
        """Returns what it printed, once the inbox has dealt with it."""
        done = subprocess.run(line, shell=True, capture_output=True, text=True, timeout=60, **self.options)
        assert done.returncode == 0, done.stdout + done.stderr
        wait_until(lambda: not self.sql("SELECT 1 FROM webhook_outbox"))
        return done.stdout

    def sql(self, statement):
        with closing(sqlite3.connect(self.folder / "inbox.db", timeout=30)) as connection:
            return connection.execute(statement).fetchall()

    def add(self, name, text):
        with (self.folder / name).open("a") as file:
            file.write(f"\n{text}")


@pytest.fixture
def user(tmp_path):
    return Newcomer(tmp_path)


def test_the_quick_start_and_then_the_stripe_example(user):
    activate, *commands = blocks(README.read_text(), "sh")[1].splitlines()
    assert activate == "source .venv/bin/activate"
    with user.serving():
        *_, shown = [user.type(command) for command in commands]
        assert re.search(r"state\W+paid", shown, re.I)
        assert re.search(r"payment\.pending.*stale", shown)
        token = dotenv_values(user.folder / ".env")["INBOX_ADMIN_TOKEN"]
        page = urllib3.request("GET", f"{user.url}/inbox", headers={"Authorization": f"Bearer {token}"})
        assert (page.status, b"demo" in page.data) == (200, True)

    stripe = section(README, "Fulfil a Stripe Checkout once")
    user.add("inbox.toml", *blocks(stripe, "toml"))
    user.add("hooks.py", *blocks(stripe, "python"))
    user.add(".env", re.search(r"`(\w+=whsec_)…`", stripe)[1] + "trial")
    *sends, query = blocks(stripe, "sh")[0].splitlines()
    with user.serving():
        for send in sends:
            user.type(send)
    assert user.sql("SELECT state FROM webhook_inbox WHERE source = 'stripe'") == [("paid",), ("paid",)]
    assert user.sql(shlex.split(query, comments=True)[-1]) == [("cs_1",)]
