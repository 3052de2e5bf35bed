"""One PostgreSQL and one Redis, with their own defaults, and a fresh database for each run."""

import tempfile
import time
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from benchmarks.harness import load, workload
from tests.support.servers import Postgres, Redis
from tests.support.site import Deployment

WARM_UP = 400
ROLES = ("web", "relay", "worker")
INSERTING = '[handlers.record]\nsource = "pay"\non = "event"\ncall = "hooks:record"\n'
HOOKS = """
import time
from sqlalchemy import text

INSERT = text("INSERT INTO effects (event_id, note) VALUES (:id, :state)")

def record(event, session):
    session.execute(INSERT, {"id": event.id, "state": event.state})

def wait(event, session):
    time.sleep(0.2)
"""


class Lab(ExitStack):
    def __init__(self, scale=1.0):
        super().__init__()
        self._scale = scale
        self.postgres = self.enter_context(closing(Postgres()))
        self.redis = self.enter_context(closing(Redis()))

    def sized(self, count):
        return max(round(count * self._scale / 4), 1) * 4

    @contextmanager
    def site(self, config=None, is_embedded=False, env=None):
        """Nothing runs in it yet."""
        database = None if is_embedded else self.postgres.create_database()
        options = {"config": config or workload.source(), "hooks": HOOKS, "env": env}
        with (
            tempfile.TemporaryDirectory(prefix="inbox-bench-") as folder,
            closing(Site(Path(folder), database, database and self.redis.url, **options)) as site,
        ):
            yield site
        self.redis.client.flushall()
        if database:
            self.postgres.drop_database(database)

    @contextmanager
    def inbox(self, config=None, **options):
        """The product with its shipped defaults, running."""
        with self.site(config, **options) as site:
            yield site.up()


class Site(Deployment):
    unfinished = "SELECT 1 FROM webhook_outbox ORDER BY event LIMIT 1"

    def drain(self):
        self.wait_until(lambda: not self.sql(self.unfinished), 1800)

    def warm_up(self, path=workload.PATH):
        load.run(self.port, workload.quotes(WARM_UP, path)).expect()
        self.drain()
        self.checkpoint()

    def checkpoint(self):
        """So that no run pays for the writes of the one before."""
        if not self.is_sqlite:
            self.sql("CHECKPOINT")

    def seconds_to_process(self, requests, **options):
        """From the first request until the last event is done."""
        outcome = load.run(self.port, requests, **options).expect()
        self.drain()
        return time.monotonic() - outcome.started

    def count(self, rows):
        return self.sql(f"SELECT count(*) FROM {rows}")[0][0]

    def expect_quotes(self, events):
        assert self.count("webhook_events WHERE status = 'processed'") == events
        states = self.sql("SELECT state, count(*) FROM webhook_resources GROUP BY state")
        assert states == [(workload.LAST_STATE, events // 4)], states

    def members(self):
        return [member for process in self.processes.values() for member in process.family()]
