import binascii
import fcntl
import os
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from typing import Any

from sqlalchemy import URL, Connection, create_engine
from sqlalchemy.exc import DBAPIError, OperationalError

from webhook_inbox.storage.database import Busy, Database, UnsupportedVersion

# Each with its advice.
_OUTAGES = {
    sqlite3.SQLITE_BUSY: "Another process holds its lock. Try again.",
    sqlite3.SQLITE_CANTOPEN: "Check that its folder exists, and that this user may write there.",
    sqlite3.SQLITE_FULL: "Its disk is full. Make room there.",
    sqlite3.SQLITE_IOERR: "Check its disk, which may be full.",
    sqlite3.SQLITE_READONLY: "Let this user write to the file and its folder.",
}
# The first with RETURNING.
_OLDEST_VERSION = (3, 35)
_READER_PATIENCE_MS = 2000


class SQLite(Database):
    """One write lock for everyone. So reads take no transaction, and writes begin as late as they can."""

    has_parallel_workers = False

    def __init__(self, url: URL) -> None:
        if sqlite3.sqlite_version_info < _OLDEST_VERSION:
            raise UnsupportedVersion(
                f"this Python has SQLite {sqlite3.sqlite_version}, and the inbox needs "
                f"{'.'.join(map(str, _OLDEST_VERSION))} or later. Use a newer build of Python, or PostgreSQL."
            )
        self._path = str(url.database)
        super().__init__(create_engine(url, creator=self._open, hide_parameters=True))

    def _open(self) -> sqlite3.Connection:
        if not os.path.exists(self._path) and os.path.isdir(os.path.dirname(self._path)):
            # Payloads are private, and SQLite would let every user of the machine read them.
            os.close(os.open(self._path, os.O_CREAT, 0o600))
        driver = sqlite3.connect(
            self._path,
            _READER_PATIENCE_MS / 1000,
            isolation_level=None,
            check_same_thread=False,
            factory=_Connection,
        )
        set_up(driver)
        driver.execute("PRAGMA foreign_keys=ON")
        return driver

    def begin_writing(self, connection: Connection, patience: float = 30) -> None:
        driver: Any = connection.connection.dbapi_connection
        deadline = time.monotonic() + patience
        # SQLite's own waiting would block gevent's loop, and backs off until it never gets a turn.
        driver.execute("PRAGMA busy_timeout=0")
        try:
            while not driver.in_transaction:
                try:
                    connection.exec_driver_sql("BEGIN IMMEDIATE")
                except OperationalError as error:
                    if _code(error) != sqlite3.SQLITE_BUSY:
                        raise
                    if time.monotonic() >= deadline:
                        raise Busy("SQLite's write lock is taken") from None
                    time.sleep(0.002)
        finally:
            driver.execute(f"PRAGMA busy_timeout={_READER_PATIENCE_MS}")

    @contextmanager
    def worker_turn(self) -> Iterator[None]:
        with open(f"{self._path}.lock", "a") as lock:
            fcntl.lockf(lock, fcntl.LOCK_EX)
            yield

    def lock_resources(self, connection: Connection, keys: set[int], seconds: float) -> set[int]:
        return keys

    @contextmanager
    def migration(self) -> Iterator[Connection]:
        with self.write() as connection:
            yield connection

    def is_outage(self, error: BaseException) -> bool:
        return is_outage(error)

    def advice(self, error: DBAPIError) -> str | None:
        if _code(error) in (sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CORRUPT):
            return "Check the path in DATABASE_URL, or restore the file from a backup."
        return _OUTAGES.get(_code(error))

    @contextmanager
    def listen(self) -> Iterator[Callable[[float], None]]:
        with self.connect() as connection:
            driver: Any = connection.connection.dbapi_connection
            seen = None

            def wait(seconds: float) -> None:
                nonlocal seen
                deadline = time.monotonic() + seconds
                while (version := driver.execute("PRAGMA data_version").fetchall()) == seen:
                    if time.monotonic() >= deadline:
                        break
                    time.sleep(0.02)
                seen = version

            yield wait


class _Connection(sqlite3.Connection):
    def commit(self) -> None:
        try:
            super().commit()
        except Exception:
            # SQLite keeps a transaction open when its commit fails, and the pool would lend it out so.
            with suppress(Exception):
                self.rollback()
            raise


def set_up(driver: sqlite3.Connection) -> None:
    """What our statements need of a connection, whoever has opened it."""
    driver.executescript("PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL")
    driver.create_function("inbox_after", 1, _after, deterministic=True)
    driver.create_function("inbox_time", 1, _from_rfc3339, deterministic=True)
    driver.create_function("inbox_bytes", 1, binascii.a2b_base64, deterministic=True)


def is_outage(error: BaseException) -> bool:
    return isinstance(error, Busy) or _code(error) in _OUTAGES


def _code(error: BaseException) -> int:
    cause = error.orig if isinstance(error, DBAPIError) else error
    return getattr(cause, "sqlite_errorcode", 0) & 0xFF


def _as_stored(moment: datetime) -> str:
    """SQLAlchemy's format for SQLite, which sorts as text."""
    return moment.astimezone(UTC).replace(tzinfo=None).isoformat(" ", "microseconds")


def _after(seconds: float | None) -> str | None:
    return None if seconds is None else _as_stored(datetime.now(UTC) + timedelta(seconds=seconds))


def _from_rfc3339(moment: str | None) -> str | None:
    return moment and _as_stored(datetime.fromisoformat(moment))
