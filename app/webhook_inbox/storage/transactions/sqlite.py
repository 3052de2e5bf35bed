"""The worker's connection to SQLite. Workers take turns, so reads need no lock, and writes begin late."""

import sqlite3
import sys
from collections.abc import Callable
from typing import Any

from sqlalchemy import Connection, NullPool, create_engine

from webhook_inbox.storage.sql import Writes
from webhook_inbox.storage.sqlite import SQLite, is_outage, set_up
from webhook_inbox.storage.transactions.connection import Query, Rows, WorkerConnection


class SQLiteConnection(WorkerConnection):
    def __init__(self, database: SQLite, driver: sqlite3.Connection) -> None:
        if sys.version_info >= (3, 12):
            driver.autocommit = sqlite3.LEGACY_TRANSACTION_CONTROL
        driver.isolation_level = None
        set_up(driver)
        engine = create_engine("sqlite://", creator=lambda: driver, poolclass=NullPool, hide_parameters=True)
        super().__init__(driver, engine)
        self._database = database

    def begin(
        self, keys: set[int], seconds: float, queries: tuple[Query, ...], parameters: dict[str, Any]
    ) -> tuple[set[int], list[Rows]]:
        return set(), [self.read(query, parameters) for query in queries]

    def read(self, query: Query, parameters: dict[str, Any]) -> Rows:
        return self._connection.execute(query, parameters).all()

    def before_handlers(self) -> None:
        self._database.begin_writing(self._connection)

    def after_handlers(self) -> Connection:
        self._database.begin_writing(self._connection)
        return self._connection

    def commit(self, writes: Writes) -> None:
        connection = self.after_handlers()
        for statement, parameters in writes.statements:
            connection.execute(statement, parameters)
        self.execute("COMMIT")

    def execute(self, sql: str) -> object:
        return self._connection.exec_driver_sql(sql)

    def cursor(self, subclass: Callable[[type], type], factory: type = sqlite3.Cursor) -> Any:
        return self.driver.cursor(subclass(factory))

    def interrupt(self) -> bool:
        self.driver.interrupt()
        return False

    def is_outage(self, error: BaseException) -> bool:
        return is_outage(error)

    @property
    def is_in_transaction(self) -> bool:
        return bool(self.driver.in_transaction)
