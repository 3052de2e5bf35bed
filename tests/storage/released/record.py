"""Runs an earlier release until it has work of every kind unfinished, kills it, and dumps its database.

    git worktree add ../release 819b5cf
    make -C ../release .venv/run
    .venv/bin/python -m tests.storage.released.record ../release 819b5cf

The dumps are as that release wrote them, except that this machine's paths and name are replaced.
"""

import re
import socket
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from tests.forwarding.driving import ENV, forward, forwards
from tests.support.destination import Destination
from tests.support.programs import program
from tests.support.servers import Postgres
from tests.support.site import PAY, Deployment

DUMPS = Path(__file__).parent
HANDLERS = """
[retention]
body_days = "forever"
receipt_days = "forever"

[handlers.each]
source = "pay"
on = "event"
call = "hooks:each"
timeout = {timeout}

[handlers.once]
source = "pay"
on = "first"
states = ["@paid"]
call = "hooks:once"
"""
HOOKS = """
import os, pathlib, time
from sqlalchemy import text

INSERT = text("INSERT INTO effects VALUES (:id, :handler, NULL)")

def each(event, session):
    if os.environ.get("RECORDING"):
        if event.id in ("dead", "failed"):
            raise RuntimeError("out of order")
        if event.id in ("solo", "claimed"):
            pathlib.Path(event.id).touch()
            time.sleep(600)
    session.execute(INSERT, {"id": event.id, "handler": "each"})

def once(event, session):
    session.execute(INSERT, {"id": event.id, "handler": "once"})
"""


def config(url, retry="", timeout=30):
    return PAY + HANDLERS.format(timeout=timeout) + forward(url) + f"[retry]\n{retry}\n"


def leave_work_unfinished(site, url):
    def serve(*settings):
        site.configure(config(url, *settings), HOOKS)
        server = site.start("serve")
        site.wait_ready()
        return server

    server = serve("max_attempts = 1")
    site.send("done", "payment.paid", "r1")
    site.send("dead", "payment.paid", "r2")
    site.send("forward-dead", "payment.paid", "r3")
    site.send("quarantined", "payment.paid", "r4", spec_version="2099-01-01")
    site.settle()
    server.stop()

    server = serve("first_delay = 3600", 1)
    for number, state in enumerate(("created", "pending", "paid"), 1):
        site.send(f"chain-{number}", f"payment.{state}", "r5", at=number)
        site.wait_for(f"chain-{number}")
    site.wait_until(lambda: forwards(site)["chain-1"] == "failed")
    for name, resource in (("failed", "r6"), ("solo", "r7")):
        site.send(name, "payment.paid", resource)
        site.wait_for(name, "failed")
    server.stop()

    server = serve("first_delay = 3600")
    site.send("claimed", "payment.paid", "r8")
    site.wait_until((site.folder / "claimed").exists)
    site.send("received", "payment.settled", "r1", at=1)
    site.send("chain-4", "payment.settled", "r5", at=4)
    server.kill()


def dump(site):
    if site.is_sqlite:
        with closing(sqlite3.connect(site.folder / "inbox.db")) as connection:
            return "\n".join(connection.iterdump()) + "\n"
    pg_dump = program("initdb", "postgresql").with_name("pg_dump")
    text = subprocess.check_output([pg_dump, "--inserts", "--no-owner", site.env["DATABASE_URL"]], text=True)
    # Comments, blank lines and psql's own commands.
    return re.sub(r"(?m)^(--.*|\\.*|)\n", "", text)


def record(release, database):
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(
            Destination(lambda request: 200 if request.json["event_id"] == "done" else 500)
        ) as destination,
        closing(
            Deployment(Path(folder), database, bin_folder=release / ".venv/bin", env=ENV | {"RECORDING": "1"})
        ) as site,
    ):
        leave_work_unfinished(site, destination.url)
        text = dump(site).replace(folder, "/site").replace(str(release), "/release")
        return text.replace(f"'{socket.gethostname()}:", "'host:")


if __name__ == "__main__":
    release, name = Path(sys.argv[1]).resolve(), sys.argv[2]
    (DUMPS / f"{name}.sqlite.sql").write_text(record(release, None))
    with closing(Postgres()) as postgres:
        (DUMPS / f"{name}.postgresql.sql").write_text(record(release, postgres.create_database()))
