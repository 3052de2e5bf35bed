"""A folder with an inbox.toml and a database, and two ways to run an inbox there."""

import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import sqlalchemy
import urllib3

from tests.support.processes import Process
from tests.support.sender import SECRET, envelope, sign
from tests.support.waiting import free_port, wait_until
from webhook_inbox.config.database import database_url

BIN = Path(sys.executable).parent
ADMIN_TOKEN = "the-admin-token-of-the-tests"
PAY = """
[sources.pay]
provider = "generic"
keys = [{ id = "1", env = "PAY_SECRET" }]
"""


class Site:
    """Its database has a table `effects (event_id, handler, note)` for handlers to write to."""

    def __init__(self, folder, database, config=PAY, hooks=None, env=None):
        self.folder = folder
        self.configure(config, hooks)
        self.env = {
            "INBOX_CONFIG": str(folder / "inbox.toml"),
            "DATABASE_URL": database or f"sqlite:///{folder}/inbox.db",
            "INBOX_ADMIN_TOKEN": ADMIN_TOKEN,
            "PAY_SECRET": SECRET,
            **(env or {}),
        }
        self.is_sqlite = self.env["DATABASE_URL"].startswith("sqlite")
        self.engine = sqlalchemy.create_engine(database_url(self.env["DATABASE_URL"]), pool_pre_ping=True)
        self.sql("CREATE TABLE effects (event_id text, handler text, note text)")

    def configure(self, config, hooks=None):
        """`hooks` is the text of hooks.py."""
        (self.folder / "inbox.toml").write_text(textwrap.dedent(config))
        if hooks is not None:
            (self.folder / "hooks.py").write_text(textwrap.dedent(hooks))

    def sql(self, statement, **parameters):
        with self.engine.begin() as connection:
            result = connection.execute(sqlalchemy.text(statement), parameters)
            return [tuple(row) for row in result] if result.returns_rows else None

    def event(self, event_id):
        """Its row in the view, or None."""
        with self.engine.connect() as connection:
            query = sqlalchemy.text("SELECT * FROM webhook_inbox WHERE event_id = :id")
            return connection.execute(query, {"id": event_id}).one_or_none()

    def statuses(self):
        return dict(self.sql("SELECT event_id, status FROM webhook_inbox"))

    def state(self, resource_id="r1"):
        found = self.sql("SELECT state FROM webhook_resources WHERE resource_id = :id", id=resource_id)
        return found[0][0] if found else None

    def effects(self):
        return sorted(self.sql("SELECT event_id, handler FROM effects"))

    def send(self, event_id, *arguments, source="pay", **fields):
        """Posts a signed envelope, and returns the answer's status."""
        return self.post(sign(envelope(event_id, *arguments, **fields)), source).status

    def cli_json(self, *arguments):
        return json.loads(self.cli(*arguments, "--json").stdout)


class Deployment(Site):
    """Real processes. Without `redis_url`, only `serve` can run."""

    def __init__(self, folder, database, redis_url=None, bin_folder=BIN, **options):
        super().__init__(folder, database, **options)
        self.env |= {"REDIS_URL": redis_url} if redis_url else {}
        self.bin = bin_folder
        self.port = free_port()
        self.processes = {}
        self.http = urllib3.PoolManager(maxsize=32, retries=False, timeout=30)

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    @property
    def process_options(self):
        inherited = {
            name: value for name, value in os.environ.items() if name not in ("REDIS_URL", "INBOX_URL")
        }
        return {"cwd": self.folder, "env": inherited | self.env}

    def start(self, role, *extra, name=None, port=None):
        """One of serve, web, relay and worker. `name` and `port` are for a second of a kind."""
        bind = ["--bind", f"127.0.0.1:{port or self.port}"] if role in ("serve", "web") else []
        name = name or role
        command = [self.bin / "webhook-inbox", role, *bind, *extra]
        process = Process(command, self.folder / f"{name}.log", **self.process_options)
        self.processes[name] = process
        return process

    def up(self):
        """Production roles if there is a Redis, else embedded mode."""
        if "REDIS_URL" in self.env:
            self.cli("migrate")
            for role in ("web", "relay", "worker"):
                self.start(role)
        else:
            self.start("serve")
        self.wait_ready()
        self.wait_until(lambda: self.sql("SELECT 1 FROM webhook_heartbeats WHERE role = 'worker'"))
        return self

    def wait_ready(self, port=None):
        def is_ready():
            try:
                return self.http.request("GET", f"http://127.0.0.1:{port or self.port}/readyz").status == 200
            except urllib3.exceptions.HTTPError:
                return False

        self.wait_until(is_ready)

    def run(self, program, *arguments, check=True, input=None):
        command = [self.bin / program, *arguments]
        done = subprocess.run(
            command, capture_output=True, text=True, input=input or "", timeout=600, **self.process_options
        )
        assert not check or done.returncode == 0, done.stdout + done.stderr
        return done

    def cli(self, *arguments, **options):
        return self.run("webhook-inbox", *arguments, **options)

    def post(self, signed, source="pay", port=None):
        url = f"http://127.0.0.1:{port or self.port}/webhooks/{source}"
        return self.http.request("POST", url, body=signed.body, headers=signed.headers)

    def wait_until(self, condition, seconds=60):
        return wait_until(
            condition,
            seconds,
            lambda: "".join(f"\n--- {name}\n{each.output[-3000:]}" for name, each in self.processes.items()),
        )

    def wait_for(self, event_id, status="processed"):
        self.wait_until(lambda: (event := self.event(event_id)) and event.status == status)
        return self.event(event_id)

    def settle(self, seconds=60):
        """Waits until nothing is left to do, retries included."""
        self.wait_until(lambda: not self.sql("SELECT 1 FROM webhook_outbox LIMIT 1"), seconds)

    def logs(self):
        return "".join(process.output for process in self.processes.values())

    def close(self):
        for process in self.processes.values():
            process.kill()
        self.http.clear()
        self.engine.dispose()
