"""Opens the worker's connection to either database."""

from typing import Any

from webhook_inbox.storage.database import Database
from webhook_inbox.storage.sqlite import SQLite
from webhook_inbox.storage.transactions.connection import WorkerConnection
from webhook_inbox.storage.transactions.postgresql import PostgreSQLConnection
from webhook_inbox.storage.transactions.sessions import detached_driver, join_handlers
from webhook_inbox.storage.transactions.sqlite import SQLiteConnection


def open_connection(database: Database, driver: Any) -> WorkerConnection:
    """`driver` is a connection that the application has opened, or None."""
    driver = driver or detached_driver(database.engine)
    connection = (
        SQLiteConnection(database, driver)
        if isinstance(database, SQLite)
        else PostgreSQLConnection(driver, database.schema)
    )
    join_handlers(connection.engine, may_roll_back=False)
    return connection
