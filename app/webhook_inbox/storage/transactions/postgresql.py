"""The worker's connection to PostgreSQL, through psycopg2 or psycopg 3.

An event costs two round trips beside its handlers' own: one begins, locks and reads, and one writes and
commits. Our statements run under our settings, and handlers under the application's.
"""

import time
from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Any

import msgspec
from psycopg2 import extensions
from sqlalchemy import (
    ClauseElement,
    Connection,
    NullPool,
    Select,
    Text,
    cast,
    create_engine,
    func,
    select,
    text,
)
from sqlalchemy.exc import DBAPIError

from webhook_inbox.storage.postgresql import PLANNING, READ_ONLY, is_outage_code, sqlstate
from webhook_inbox.storage.sql import Moment, Writes, integers
from webhook_inbox.storage.transactions.connection import Query, Rows, WorkerConnection
from webhook_inbox.storage.transactions.prepared import Prepared

# Locks are taken first and rows read after, which needs a snapshot per statement.
_BEGIN = "BEGIN ISOLATION LEVEL READ COMMITTED;"
# Whatever a handler has set, for the transaction or for the session, ends here.
_RESET = "RESET SESSION AUTHORIZATION; RESET ROLE; RESET ALL;"
# Deferred triggers fire first, under the settings that the handler wrote with.
_END_HANDLERS = f"SET CONSTRAINTS ALL IMMEDIATE; CLOSE ALL; {_RESET}"

# A handler's advisory locks for the session. Those for the transaction, ours among them, stay.
_UNLOCK = "pg_advisory_unlock_all()"

_OUR_PLANNING = dict.fromkeys(PLANNING, "off") | {"plan_cache_mode": "force_generic_plan"}
# The time limits free the locks of a worker that is frozen, or whose host has vanished.
_OUR_SETTINGS = ", ".join(
    [
        *(f"set_config('{name}', '{value}', true)" for name, value in _OUR_PLANNING.items()),
        "set_config('idle_in_transaction_session_timeout', :limit, true)",
        "set_config('statement_timeout', :limit, true)",
        _UNLOCK,
    ]
)
_APPLICATIONS_SETTINGS = """
    SELECT name, setting FROM pg_settings
    WHERE source = 'session' AND name NOT LIKE 'transaction%'
       OR source = 'client' AND name = 'statement_timeout'
    UNION ALL SELECT 'role', current_setting('role') WHERE current_setting('role') <> 'none'
"""
# A round trip returns only its last statement's rows, so this one leaves its result in a setting.
_BUSY = "webhook_inbox.busy"
_LOCK = text(f"""
    SELECT set_config('{_BUSY}', array_to_string(array(
               SELECT key FROM unnest(CAST(:keys AS bigint[])) AS key WHERE NOT pg_try_advisory_xact_lock(key)
           ), ' '), true),
           set_config('client_connection_check_interval', '2s', true),
           set_config('tcp_keepalives_idle', '5', true),
           set_config('tcp_keepalives_interval', '3', true),
           set_config('tcp_keepalives_count', '4', true)
""")
_NOT_PREPARED = "26000"
# A plan that suited a small table must not outlast a burst that makes it a large one.
_REPLAN_SECONDS = 1


class PostgreSQLConnection(WorkerConnection):
    def __init__(self, driver: Any, schema: str | None) -> None:
        self._is_psycopg2 = isinstance(driver, extensions.connection)
        # The application's own set-up may have left a transaction open.
        driver.commit()
        if not self._is_psycopg2:
            # Otherwise psycopg would drop our prepared statements, with its own, at a handler's ROLLBACK TO.
            driver.prepare_threshold = None
        engine = create_engine(
            "postgresql+psycopg2://" if self._is_psycopg2 else "postgresql+psycopg://",
            creator=lambda: driver,
            poolclass=NullPool,
            hide_parameters=True,
            use_native_hstore=False,
        )
        super().__init__(driver, engine)
        self._connection.execution_options(schema_translate_map={None: schema} if schema else None)
        driver.autocommit = True
        self._schema = schema
        self._is_beginning = False
        self._cursor = driver.cursor()
        self._handlers_settings = dict.fromkeys(_OUR_PLANNING) | dict(self.execute(_APPLICATIONS_SETTINGS))
        self.execute(_RESET)
        self._statements: dict[object, Prepared] = {}
        self._moments: dict[Query, list[int]] = {}
        # The statement that applies our settings. It is prepared last, so vouches for all the others.
        self._settings: Prepared | None = None
        self._limit: dict[str, int] = {}
        self._replan_at = 0.0

    def begin(
        self, keys: set[int], seconds: float, queries: tuple[Query, ...], parameters: dict[str, Any]
    ) -> tuple[set[int], list[Rows]]:
        self._limit = {"limit": round(seconds * 1000)}
        sql = self._call((_LOCK,), [{"keys": f"{{{integers(list(keys))}}}"}]) + self._call(
            queries, [parameters]
        )
        if time.monotonic() > self._replan_at:
            sql, self._replan_at = f"DISCARD PLANS; {sql}", time.monotonic() + _REPLAN_SECONDS
        self._is_beginning = True
        try:
            [(busy, found, *_)] = self._send(_BEGIN, sql)
        except DBAPIError as error:
            if sqlstate(error.orig) != _NOT_PREPARED:
                raise
            # A pooler has given this transaction another of the server's connections.
            self._settings = None
            [(busy, found, *_)] = self._send(f"ROLLBACK; {_BEGIN}", sql)
        self._is_beginning = False
        return set(map(int, busy.split())), self._decode(queries, found)

    def read(self, query: Query, parameters: dict[str, Any]) -> Rows:
        [(_, found, *_)] = self._send(_RESET, self._call((query,), [parameters]))
        return self._decode([query], found)[0]

    def after_handlers(self) -> Connection:
        self._send(_END_HANDLERS, "")
        return self._connection

    def commit(self, writes: Writes) -> None:
        statements, parameters = zip(*writes.statements, strict=True)
        self._send(_END_HANDLERS, self._call(statements, parameters) + "COMMIT")

    def _send_rollback(self) -> None:
        self.execute(f"ROLLBACK; SELECT {_UNLOCK}")

    def _call(self, statements: tuple[Any, ...], parameters: Sequence[dict[str, Any]]) -> str:
        if statements not in self._statements:
            together = [self._as_one(statements)] if isinstance(statements[0], Select) else statements
            self._statements[statements], self._settings = Prepared(together, self._schema), None
        return self._statements[statements].call(parameters)

    def _as_one(self, queries: tuple[Query, ...]) -> ClauseElement:
        """Gives their rows as JSON, which no ORM's type loaders touch. Applies the handlers' settings."""
        found = []
        for query in queries:
            columns = query.subquery().c
            self._moments[query] = [
                index for index, each in enumerate(columns) if isinstance(each.type, Moment)
            ]
            found.append(select(func.json_agg(func.json_build_array(*columns))).scalar_subquery())
        return select(
            func.current_setting(_BUSY, True),
            cast(func.json_build_array(*found), Text),
            *(func.set_config(name, value, True) for name, value in self._handlers_settings.items()),
        )

    def _decode(self, queries: Sequence[Query], found: str) -> list[Rows]:
        results = [rows or [] for rows in msgspec.json.decode(found)]
        for query, rows in zip(queries, results, strict=True):
            for index in self._moments[query]:
                for row in rows:
                    row[index] = row[index] and datetime.fromisoformat(row[index])
        return results

    def _send(self, first: str, calls: str) -> Rows:
        if self._settings is None:
            self.execute(first)
            first, self._settings = "", self._prepare()
        return self.execute(first + self._settings.call([self._limit]) + calls)

    def _prepare(self) -> Prepared:
        wanted = {each.name: each for each in self._statements.values()}
        settings = Prepared([text(f"SELECT {_OUR_SETTINGS} /* {' '.join(sorted(wanted))} */")], None)
        present = {name for (name,) in self.execute("SELECT name FROM pg_prepared_statements")}
        if missing := [each.definition for each in [*wanted.values(), settings] if each.name not in present]:
            self.execute("".join(missing))
        return settings

    def execute(self, sql: str) -> list[Any]:
        cursor = self._cursor
        try:
            cursor.execute(sql)
            # psycopg2 gives the last statement's result, and psycopg 3 the first's.
            while not self._is_psycopg2 and cursor.nextset():
                pass
            return list(cursor.fetchall()) if cursor.description else []
        except self.driver.Error as error:
            # Before any handler has run, only the server can have made the transaction read-only.
            if sqlstate(error) == READ_ONLY and self._is_beginning:
                self.driver.close()
            raise DBAPIError("the worker's own", None, error, connection_invalidated=self.is_lost) from None

    def cursor(
        self,
        subclass: Callable[[type], type],
        name: str | None = None,
        cursor_factory: Any = None,
        **options: Any,
    ) -> Any:
        driver = self.driver
        if not self._is_psycopg2:
            kind = subclass(driver.server_cursor_factory if name else driver.cursor_factory)
            return kind(driver, name, **options) if name else kind(driver, **options)
        # psycopg2 knows nothing of our BEGIN, and allows a named cursor outside a transaction only so.
        options |= {"withhold": True} if name else {}
        return driver.cursor(
            name, subclass(cursor_factory or driver.cursor_factory or extensions.cursor), **options
        )

    def interrupt(self) -> bool:
        if self._status != extensions.TRANSACTION_STATUS_ACTIVE:
            return False
        self.driver.cancel()
        return True

    def is_outage(self, error: BaseException) -> bool:
        return self.is_lost or is_outage_code(sqlstate(error))

    @property
    def _status(self) -> int:
        """Both drivers give libpq's numbers."""
        return extensions.TRANSACTION_STATUS_UNKNOWN if self.is_lost else self.driver.info.transaction_status

    @property
    def is_in_transaction(self) -> bool:
        return self._status not in (extensions.TRANSACTION_STATUS_IDLE, extensions.TRANSACTION_STATUS_UNKNOWN)

    @property
    def is_aborted(self) -> bool:
        return self._status == extensions.TRANSACTION_STATUS_INERROR

    @property
    def is_lost(self) -> bool:
        return bool(self.driver.closed)
