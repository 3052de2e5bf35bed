"""Brings the database in line with the names in inbox.toml, before a worker runs anything.

Storing the new generation stops every older worker from claiming more. Once their work in hand has ended,
the rows move. Any number of processes may do this at once, and one takes over where another died.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from msgspec.structs import replace
from sqlalchemy import Connection, exists, select, update
from sqlalchemy.exc import DBAPIError, IntegrityError, SQLAlchemyError

from webhook_inbox.config.errors import ConfigError
from webhook_inbox.config.file import Config
from webhook_inbox.forwarding import chains
from webhook_inbox.renames import handlers, lifecycles, record, sources
from webhook_inbox.renames.plan import Plan
from webhook_inbox.renames.record import Record
from webhook_inbox.storage.database import Busy, Database, describe, lock_key
from webhook_inbox.storage.sql import NOW, after
from webhook_inbox.storage.tables import Lane, forwards, heartbeats, outbox
from webhook_inbox.telemetry.heartbeat import HEARTBEAT_SECONDS
from webhook_inbox.telemetry.log import log

_POLL_SECONDS = 0.1
_TRIES = 10
# The first release's workers know nothing of generations, so nothing stops them.
_HAS_UNSTOPPABLE_WORKER = exists().where(
    heartbeats.c.role == "worker",
    heartbeats.c.knows_renames.is_(None),
    heartbeats.c.seen_at > after(-3 * HEARTBEAT_SECONDS),
)
_IS_SENDING = exists().where(
    outbox.c.lane == Lane.FORWARD, outbox.c.claim.is_not(None), ~outbox.c.published, outbox.c.due_at > NOW
)
# It waits for the events that are running, whose rows are locked.
_REVOKE_CLAIMS = (
    update(outbox)
    .where(outbox.c.published | outbox.c.claim.is_not(None))
    .values(published=False, claim=None, due_at=outbox.c.queued_at)
)


def preview(connection: Connection, config: Config) -> Record:
    """The record as start-up would store it. It changes nothing. Raises ConfigError."""
    stored = record.read(connection)
    if stored.digest == record.digest(record.entries_of(config)):
        return stored
    if stored.unfinished:
        raise ConfigError(
            f"a rename is unfinished ({stored.unfinished[0]}). Start a worker with its inbox.toml."
        )
    plan = Plan(connection, config, stored)
    if plan.refusals:
        raise ConfigError("\n".join(plan.refusals))
    return plan.record


def prepare(database: Database, config: Config) -> None:
    """Afterwards this process may claim work, until the next rename. Raises ConfigError or Busy."""
    for _try in range(_TRIES):
        try:
            stored = _store(database, config)
            if stored.unfinished:
                _Mover(database, config, stored).run()
            database.generation = stored.generation
            return
        except _Finished:
            continue
        except DBAPIError as error:
            # With a worker, or with a web process that stored an event under the new name meanwhile.
            if not (database.is_deadlock(error) or isinstance(error, IntegrityError)):
                raise
    raise Busy("other processes keep getting in the way of the rename")


def try_to_prepare(database: Database, config: Config) -> None:
    """Raises only ConfigError. A worker starts without its database, and prepares at its first message."""
    try:
        prepare(database, config)
    except (SQLAlchemyError, Busy) as error:
        log("error", role="worker", error=describe(error))


def _store(database: Database, config: Config) -> Record:
    while True:
        # Planning reads whole tables, so it holds no lock. It counts only if the record is still the same.
        with database.connect() as connection:
            stored, wanted = record.read(connection), preview(connection, config)
        if wanted == stored:
            return stored
        with _in_turn(database) as connection:
            if record.read(connection) != stored:
                continue
            if wanted.unfinished and connection.scalar(select(_HAS_UNSTOPPABLE_WORKER)):
                raise Busy("the rename waits until every worker of the earlier release has stopped")
            record.save(connection, wanted)
        return wanted


@contextmanager
def _in_turn(database: Database) -> Iterator[Connection]:
    with database.write() as connection:
        database.wait_for_locks(connection, {lock_key("renames")})
        yield connection


class _Finished(Exception):
    """Another process has finished the renames, and workers may be running again."""


class _Mover:
    def __init__(self, database: Database, config: Config, stored: Record) -> None:
        self._database = database
        self._config = config
        self._record = stored

    def run(self) -> None:
        renames = self._record.unfinished
        for rename in renames:
            log("rename", state="started", change=str(rename))
        self._stop_older_workers()
        for rename in [each for each in renames if each.kind == "source"]:
            with self._database.connect() as connection:
                ranges = sources.id_ranges(connection)
            for some in ranges:
                with self._step() as connection:
                    sources.move_events(connection, rename.old, rename.new, some)
        with self._step() as connection:
            self._move_the_rest(connection)
            record.save(connection, replace(self._record, unfinished=[]))
        self._database.wake_relay()
        log("rename", state="finished")

    @contextmanager
    def _step(self) -> Iterator[Connection]:
        with _in_turn(self._database) as connection:
            if record.read(connection) != self._record:
                raise _Finished
            yield connection

    def _stop_older_workers(self) -> None:
        while True:
            with self._database.worker_turn(), self._step() as connection:
                # An attempt at a forward holds no lock. Taking its claim away would have it made twice.
                if not connection.scalar(select(_IS_SENDING)):
                    connection.execute(_REVOKE_CLAIMS)
                    return
            time.sleep(_POLL_SECONDS)

    def _move_the_rest(self, connection: Connection) -> None:
        renames = self._record.unfinished
        for index, rename in enumerate(renames):
            if rename.kind == "source":
                sources.move(connection, self._config, rename)
            elif rename.kind == "handler":
                handlers.move(connection, self._config, rename)
            else:
                later = {(each.source, each.old) for each in renames[index + 1 :]}
                is_last = (rename.source, rename.old) not in later
                lifecycles.move(connection, self._config, rename, is_last=is_last)
        # A chain that was split, or lost its first forward as a duplicate, has none in the outbox.
        waiting = select(forwards.c.destination, forwards.c.chain).where(forwards.c.finished_at.is_(None))
        chains.advance(connection, [(name, chain) for name, chain in connection.execute(waiting)])
