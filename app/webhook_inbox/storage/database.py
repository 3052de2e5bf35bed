"""What the rest of the code needs from a database. `postgresql.py` and `sqlite.py` supply it."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from sqlalchemy import Connection, Engine, Table
from sqlalchemy.exc import DBAPIError, SQLAlchemyError

from webhook_inbox.config.errors import ConfigError
from webhook_inbox.storage import placement


class Busy(Exception):
    """Another transaction is in the way. Nothing was written, and trying again may work."""


class UnsupportedVersion(ConfigError, SQLAlchemyError):
    """A command prints it. A role treats it as any other failure of the database, and tries again."""


class Database(ABC):
    # Whether several workers can run events at the same time.
    has_parallel_workers: bool
    # The PostgreSQL schema that [database] gives our tables, if any.
    schema: str | None = None
    # How many sets of renames this process's worker has caught up with.
    generation = 0

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        placement.guard(self)

    def connect(self) -> Connection:
        return self.engine.connect()

    @contextmanager
    def write(self, patience: float = 30) -> Iterator[Connection]:
        """A transaction that writes. It commits unless the block raises."""
        with self.connect() as connection:
            self.begin_writing(connection, patience)
            yield connection
            connection.commit()

    def read_briefly(self) -> AbstractContextManager[Connection]:
        """A short read of the outbox or its events, which PostgreSQL plans with their indexes."""
        return self.connect()

    def write_briefly(self, patience: float = 30) -> AbstractContextManager[Connection]:
        """For rows that others need. Its locks are soon freed if this process freezes or vanishes."""
        return self.write(patience)

    def begin_writing(self, connection: Connection, patience: float = 30) -> None:  # noqa: B027
        """Takes SQLite's write lock, before a first write. Raises Busy after `patience` seconds."""

    def worker_turn(self) -> AbstractContextManager[object]:
        """Held while a worker handles a message, where no finer lock can keep workers apart."""
        return nullcontext()

    @abstractmethod
    def lock_resources(self, connection: Connection, keys: set[int], seconds: float) -> set[int]:
        """Returns the keys it could lock without waiting, for a transaction of at most `seconds`."""

    def wait_for_locks(self, connection: Connection, keys: set[int]) -> None:  # noqa: B027
        """Takes these advisory locks, waiting if need be. On SQLite the write lock has done that already."""

    @abstractmethod
    def migration(self) -> AbstractContextManager[Connection]:
        """A transaction that excludes every other migration."""

    @abstractmethod
    def is_outage(self, error: BaseException) -> bool:
        """Whether the database is down or full, rather than the statement wrong."""

    def is_deadlock(self, error: BaseException) -> bool:
        return False

    def is_lock_timeout(self, error: BaseException) -> bool:
        return False

    @abstractmethod
    def advice(self, error: DBAPIError) -> str | None:
        """What an operator should look at, if the fault is the database's and not the statement's."""

    def explain(self, error: Exception) -> str:
        """A role's log line about a failure, with the likely fix."""
        if not isinstance(error, DBAPIError):
            return describe(error)
        return f"{describe(error)}. {self.advice(error) or 'Has `webhook-inbox migrate` been run?'}"

    def wake_relay(self) -> None:  # noqa: B027
        """A hint, after a commit, that the outbox has work. The relay also looks by itself."""

    @abstractmethod
    def listen(self) -> AbstractContextManager[Callable[[float], None]]:
        """Gives a function that sleeps for at most so many seconds, and less if work may have come."""

    def vacuum(self, table: Table) -> None:  # noqa: B027
        """Clears the table's dead rows, where the database leaves any."""


def lock_key(*names: str) -> int:
    """An advisory lock's key for these names. If two keys collide, their holders merely take turns."""
    return int.from_bytes(hashlib.blake2b("\n".join(names).encode(), digest_size=8).digest(), signed=True)


def describe(error: BaseException) -> str:
    """One line about a failure of ours. The lines after the first may quote a row."""
    cause = error.orig if isinstance(error, DBAPIError) and error.orig else error
    first_line = str(cause).strip().partition("\n")[0]
    return f"{type(cause).__name__}: {first_line}"[:300]
