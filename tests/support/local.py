"""An inbox inside the test's own process, on a real database, where the test says when the worker runs."""

import sys
from types import SimpleNamespace

from click.testing import CliRunner

from tests.support.site import Site
from webhook_inbox.cli.main import inbox_commands
from webhook_inbox.inbox import Inbox
from webhook_inbox.server.factory import create_app
from webhook_inbox.storage import outbox, schema
from webhook_inbox.telemetry import counters
from webhook_inbox.worker.worker import Worker


class Local(Site):
    def __init__(self, monkeypatch, *arguments, **options):
        # Counts wait in this process's memory, where other tests have left some.
        counters._pending.clear()
        self.inbox = self._worker = None
        super().__init__(*arguments, **options)
        monkeypatch.delenv("REDIS_URL", raising=False)
        monkeypatch.setattr(sys, "path", [*sys.path])
        monkeypatch.setattr(sys, "dont_write_bytecode", True)
        monkeypatch.chdir(self.folder)
        for name, value in self.env.items():
            monkeypatch.setenv(name, value)
        self.restart()
        schema.upgrade(self.inbox.database)

    def restart(self, config=None, hooks=None):
        """Reads the configuration and the handlers anew."""
        if config:
            self.configure(config, hooks)
        self.close()
        self.inbox = Inbox()
        self.client = create_app(self.inbox).test_client()
        self._worker = None

    @property
    def worker(self):
        self._worker = self._worker or Worker(self.inbox.database, self.inbox.config)
        return self._worker

    def post(self, signed, source="pay"):
        answer = self.client.post(f"/webhooks/{source}", data=signed.body, headers=signed.headers)
        return SimpleNamespace(status=answer.status_code, data=answer.data, headers=answer.headers)

    def settle(self):
        """Processes whatever is due, in messages as the relay would make them."""
        database = self.inbox.database
        while True:
            with database.write() as connection:
                due = [
                    (lane, channel)
                    for lane, channel, seconds in outbox.channels(connection)
                    if seconds <= 0 and lane != "forward"
                ]
                if not due:
                    return
                lane, channel = due[0]
                leased = outbox.lease(connection, lane, [channel], 200 if lane == "batch" else 1)
            self.worker.process([row.event for row in leased])

    def make_due(self):
        """Skips the wait for retries."""
        self.sql("UPDATE webhook_outbox SET due_at = '2000-01-01 00:00:00.000000'")

    def cli(self, *arguments, check=True, input=None):
        result = CliRunner().invoke(inbox_commands, arguments, input=input, catch_exceptions=False)
        assert not check or result.exit_code == 0, result.output
        return SimpleNamespace(returncode=result.exit_code, stdout=result.stdout, stderr=result.stderr)

    def close(self):
        sys.modules.pop("hooks", None)
        self.engine.dispose()
        if self._worker:
            self._worker.close()
        if self.inbox:
            self.inbox.database.engine.dispose()
