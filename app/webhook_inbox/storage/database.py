"""What the rest of the code needs from a database. `postgresql.py` and `sqlite.py` supply it."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from typing import Any

from sqlalchemy import Connection, Engine, ExceptionContext, Table, event
from sqlalchemy.exc import DBAPIError
from sqlalchemy.pool import ConnectionPoolEntry


class Busy(Exception):
    """Another transaction is in the way. Nothing was written, and trying again may work."""


class Sealable:
    """Mixed into the driver's connection. While a handler has it, nothing can end its transaction.

    Guarding the lowest layer covers every way there: the session, its connection, and the driver.
    """

    sealed = False
    # Whether the event's handlers have begun to use the database.
    has_savepoint = False
    # What the handler did that makes its writes untrustworthy.
    spoiled: str | None = None
    # Whether the database failed under the handler, even if the handler hid the error.
    saw_outage = False

    def commit(self) -> None:
        if self.sealed:
            return
        try:
            super().commit()  # type: ignore[misc]
        except Exception:
            # SQLite keeps a transaction open when its commit fails, and the pool would lend it out so.
            with suppress(Exception):
                self.rollback()
            raise

    def rollback(self) -> None:
        if self.sealed:
            self.spoiled = self.spoiled or "rolled back"
        else:
            super().rollback()  # type: ignore[misc]


class Database(ABC):
    # Whether several events' handlers may run in one transaction without holding up anyone else.
    shares_transactions: bool
    # The PostgreSQL schema that [database] gives our tables, if any.
    schema: str | None = None

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        event.listen(engine, "handle_error", self._note_error_under_handler)
        event.listen(engine, "checkin", _drop_if_sealed)

    def _note_error_under_handler(self, context: ExceptionContext) -> None:
        if context.connection is None or context.connection.closed or context.connection.invalidated:
            return
        driver: Any = context.connection.connection.dbapi_connection
        if not driver.sealed:
            return
        if not isinstance(context.original_exception, Exception):
            # SQLAlchemy would drop the connection over our time limit's exception.
            context.is_disconnect = False
        elif context.sqlalchemy_exception:
            driver.saw_outage |= context.is_disconnect or self.is_outage(context.sqlalchemy_exception)
        self._contain_error(driver)

    def _contain_error(self, driver: Any) -> None:  # noqa: B027
        """After a handler's statement has failed: what the handler writes next must not commit by itself."""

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
        """For a look at the outbox."""
        return self.connect()

    def write_briefly(self) -> AbstractContextManager[Connection]:
        """For work on the outbox. Its locks are soon freed if this process freezes or its host vanishes."""
        return self.write()

    def begin_writing(self, connection: Connection, patience: float = 30) -> None:  # noqa: B027
        """Comes before a transaction's first write. Raises Busy after `patience` seconds."""

    def begin_handling(self, connection: Connection) -> None:  # noqa: B027
        """Comes before the first statement of a transaction's handlers."""

    def end_handling(self, connection: Connection) -> None:  # noqa: B027
        """Comes after their last."""

    def worker_turn(self) -> AbstractContextManager[object]:
        """Held while a worker handles a message, where `lock_resources` can't keep workers apart."""
        return nullcontext()

    @abstractmethod
    def lock_resources(self, connection: Connection, keys: set[int], seconds: float) -> set[int]:
        """Returns the keys it could lock without waiting, for a transaction of at most `seconds`."""

    def wait_for_locks(self, connection: Connection, keys: set[int]) -> None:  # noqa: B027
        """For a short transaction that is writing already, where that doesn't exclude all others."""

    @abstractmethod
    def migration(self) -> AbstractContextManager[Connection]:
        """A transaction that excludes every other migration."""

    @abstractmethod
    def seal(self, driver: Any, sealed: bool) -> None:
        """Makes the driver's connection refuse, or accept again, whatever would end its transaction."""

    @abstractmethod
    def is_sound(self, driver: Any) -> bool:
        """Whether the transaction is still open and could commit."""

    @abstractmethod
    def interrupt(self, driver: Any) -> bool:
        """Stops the running statement, from another thread. True if there is known to have been one."""

    @abstractmethod
    def is_outage(self, error: BaseException) -> bool:
        """Whether the database is down or full, rather than the statement wrong."""

    def is_deadlock(self, error: BaseException) -> bool:
        return False

    def wake_relay(self) -> None:  # noqa: B027
        """A hint, after a commit, that the outbox has work. The relay also looks by itself."""

    @abstractmethod
    def listen(self) -> AbstractContextManager[Callable[[float], None]]:
        """Gives a function that sleeps for at most so many seconds, and less if work may have come."""

    def vacuum(self, table: Table) -> None:  # noqa: B027
        """Clears the table's dead rows, where the database leaves any."""


def _drop_if_sealed(driver: Any, entry: ConnectionPoolEntry) -> None:
    # A handler has closed its connection, which sends it back to the pool mid-transaction.
    if driver is not None and driver.sealed:
        entry.invalidate()


def lock_key(*names: str) -> int:
    """Two things that share a key only take turns."""
    return int.from_bytes(hashlib.blake2b("\n".join(names).encode(), digest_size=8).digest(), signed=True)


def describe(error: BaseException) -> str:
    """One line about a failure of ours. The lines after the first may quote a row."""
    cause = error.orig if isinstance(error, DBAPIError) and error.orig else error
    first_line = str(cause).strip().partition("\n")[0]
    return f"{type(cause).__name__}: {first_line}"[:300]
