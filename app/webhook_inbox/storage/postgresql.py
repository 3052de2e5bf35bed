import re
import select
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any

from sqlalchemy import URL, Connection, Table, create_engine, event, text
from sqlalchemy.engine import ExceptionContext
from sqlalchemy.exc import DBAPIError

from webhook_inbox.storage.database import Database, UnsupportedVersion
from webhook_inbox.storage.sql import integers

# The relay keeps looking for longer than this after any work, so a steady stream needs no hints.
_HINT_INTERVAL = 0.05
_MIGRATION_LOCK = 0x77656268_6F6F6B73
# A pooler's failure, out of disk, memory or connections, shutting down, I/O error.
# Not their whole classes: a handler's own mistake that passed for an outage would run for ever.
_OUTAGES = ("08P01", "53100", "53200", "53300", "57P", "58030")
READ_ONLY = "25006"
# The first with client_connection_check_interval, which frees the locks of a client that has gone.
_OLDEST_VERSION = 14

_NOT_PRIMARY = "It is a standby, or set to be read-only. DATABASE_URL must lead to a primary that can write."
# By words in the message, since a failure to connect has no code.
_ADVICE = {
    "hot standby|read-only": _NOT_PRIMARY,
    "No space left|disk.full": "Its disk is full. Make room there.",
    "too many|connection slots": "It has no connection to spare. Raise max_connections, or use a pooler.",
    "authentication|password|pg_hba|role .* does not|log in": "Check the user and password in DATABASE_URL.",
    "database .* does not exist": "Create that database, or correct its name in DATABASE_URL.",
    "SSL(?! SYSCALL| connection has been closed)|certificate": "Check the TLS options in DATABASE_URL.",
    "the database system is": "It is starting or stopping. Try again shortly.",
    "translate host name": "Check the host in DATABASE_URL.",
    "server running|timeout expired|closed the connection": "Is it running, and is DATABASE_URL right?",
}

# The outbox swings between empty and a backlog faster than its statistics follow. Believing it empty,
# the planner reads all of it for each statement. So ours are held to indexes; a handler's are not.
PLANNING = ("enable_seqscan", "enable_bitmapscan", "enable_hashjoin", "enable_mergejoin", "jit")
_OUR_PLANS = ", ".join(f"set_config('{name}', 'off', true)" for name in PLANNING)

# The other settings free the locks of a worker that is frozen, or whose host has vanished.
_LOCK = text(f"""
    SELECT array(SELECT key FROM unnest(CAST(:keys AS bigint[])) AS key
                 WHERE NOT pg_try_advisory_xact_lock(key)),
           {_OUR_PLANS},
           set_config('idle_in_transaction_session_timeout', :limit, true),
           set_config('statement_timeout', :limit, true),
           set_config('client_connection_check_interval', '2s', true),
           set_config('tcp_keepalives_idle', '5', true),
           set_config('tcp_keepalives_interval', '3', true),
           set_config('tcp_keepalives_count', '4', true)
""")
_BRIEFLY = f"SELECT {_OUR_PLANS}, set_config('idle_in_transaction_session_timeout', '10s', true)"
_WAIT_FOR_LOCKS = text("""
    SELECT count(pg_advisory_xact_lock(key)), set_config('idle_in_transaction_session_timeout', '10s', true)
    FROM unnest(CAST(:keys AS bigint[])) AS key
""")


def sqlstate(error: BaseException | None) -> str | None:
    """The SQLSTATE of an error from psycopg2, or from psycopg 3, which an application may use."""
    return getattr(error, "pgcode", None) or getattr(error, "sqlstate", None)


def is_outage_code(code: str | None) -> bool:
    return code is not None and code.startswith(_OUTAGES)


def _check_version(driver: Any, _record: object) -> None:
    if (version := driver.server_version // 10_000) < _OLDEST_VERSION:
        raise UnsupportedVersion(
            f"the database is PostgreSQL {version}, and the inbox needs {_OLDEST_VERSION} or later. "
            "Upgrade the server."
        )


def _disconnect_if_read_only(context: ExceptionContext) -> None:
    """Empties the pool. Only a new connection can reach the server that has taken over."""
    if sqlstate(context.original_exception) == READ_ONLY:
        context.is_disconnect = True


class PostgreSQL(Database):
    has_parallel_workers = True

    def __init__(self, url: URL, schema: str | None = None) -> None:
        defaults = {
            "application_name": "webhook-inbox",
            "client_encoding": "utf8",
            "connect_timeout": "5",
            "keepalives_idle": "5",
            "keepalives_interval": "3",
            "keepalives_count": "4",
            "tcp_user_timeout": "10000",
            # In a failover the address may lead to a standby for a while, and the pool would stay there.
            "target_session_attrs": "primary",
        }
        engine = create_engine(
            url.update_query_dict({key: value for key, value in defaults.items() if key not in url.query}),
            # Locks are taken first and rows read after, which needs a snapshot per statement.
            isolation_level="READ COMMITTED",
            hide_parameters=True,
            use_native_hstore=False,
            pool_size=4,
            pool_timeout=5,
            pool_use_lifo=True,
            execution_options={"schema_translate_map": {None: schema}} if schema else {},
        )
        event.listen(engine, "connect", _check_version)
        event.listen(engine, "handle_error", _disconnect_if_read_only)
        super().__init__(engine)
        self.schema = schema
        self._last_work_at = 0.0

    def read_briefly(self) -> AbstractContextManager[Connection]:
        return self.write_briefly()

    @contextmanager
    def write_briefly(self, patience: float = 30) -> Iterator[Connection]:
        with self.write(patience) as connection:
            connection.exec_driver_sql(_BRIEFLY)
            yield connection

    def lock_resources(self, connection: Connection, keys: set[int], seconds: float) -> set[int]:
        parameters = {"keys": f"{{{integers(list(keys))}}}", "limit": str(round(seconds * 1000))}
        return keys.difference(connection.execute(_LOCK, parameters).scalar_one())

    def wait_for_locks(self, connection: Connection, keys: set[int]) -> None:
        # In one order everywhere, so that two waiters can't deadlock.
        connection.execute(_WAIT_FOR_LOCKS, {"keys": f"{{{integers(sorted(keys))}}}"})

    @contextmanager
    def migration(self) -> Iterator[Connection]:
        with self.write() as connection:
            connection.execute(text("SELECT pg_advisory_xact_lock(:key)"), {"key": _MIGRATION_LOCK})
            yield connection

    def is_outage(self, error: BaseException) -> bool:
        if not isinstance(error, DBAPIError):
            return False
        code = sqlstate(error.orig)
        # A failure to connect has neither a statement nor a code.
        return error.connection_invalidated or (is_outage_code(code) if code else not error.statement)

    def is_deadlock(self, error: BaseException) -> bool:
        return isinstance(error, DBAPIError) and sqlstate(error.orig) == "40P01"

    def is_lock_timeout(self, error: BaseException) -> bool:
        return isinstance(error, DBAPIError) and sqlstate(error.orig) == "55P03"

    def advice(self, error: DBAPIError) -> str | None:
        if sqlstate(error.orig) == "42501":
            return "Grant that to the user in DATABASE_URL, or connect as the tables' owner."
        if not self.is_outage(error):
            return None
        matching = (advice for words, advice in _ADVICE.items() if re.search(words, str(error.orig)))
        return next(matching, "Check DATABASE_URL, and PostgreSQL's log.")

    def wake_relay(self) -> None:
        last, self._last_work_at = self._last_work_at, time.monotonic()
        if self._last_work_at - last > _HINT_INTERVAL:
            # NOTIFY holds a cluster-wide lock through its commit, so it gets a transaction of its own.
            with suppress(DBAPIError), self.write() as connection:
                connection.exec_driver_sql("NOTIFY webhook_outbox")

    @contextmanager
    def listen(self) -> Iterator[Callable[[float], None]]:
        with self.connect() as connection:
            driver: Any = connection.connection.dbapi_connection
            connection.detach()
            connection.exec_driver_sql("LISTEN webhook_outbox")
            connection.commit()

            def wait(seconds: float) -> None:
                select.select([driver], [], [], seconds)
                driver.poll()
                driver.notifies.clear()

            try:
                yield wait
            finally:
                # A plain close would roll back first, and log a traceback if the server has gone.
                connection.invalidate()
                driver.close()

    def vacuum(self, table: Table) -> None:
        with self.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
            name = f'"{self.schema}".{table.name}' if self.schema else table.name
            connection.exec_driver_sql(f"VACUUM (SKIP_LOCKED, TRUNCATE false, INDEX_CLEANUP on) {name}")
