"""Runs one event's handlers inside a transaction that they can write to but not end."""

import inspect
import time
from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection
from sqlalchemy.orm import Session

from webhook_inbox.storage.database import Busy, Database
from webhook_inbox.telemetry import tracing
from webhook_inbox.worker.event import Event
from webhook_inbox.worker.handlers import Handler
from webhook_inbox.worker.watchdog import Overrun, Watchdog


class HandlerFailed(Exception):
    def __init__(
        self, handler: Handler, error: BaseException, *, overran: bool, transaction_lost: bool
    ) -> None:
        self.handler = handler
        self.error = error
        self.overran = overran
        # Normally only the event's own writes are undone, and the transaction goes on.
        self.transaction_lost = transaction_lost


class DatabaseLost(Exception):
    """The database failed under a handler, which is no fault of the event's."""


class MisusedTransaction(Exception):
    pass


class Sandbox:
    def __init__(self, database: Database, connection: Connection, watchdog: Watchdog) -> None:
        self._database = database
        self._connection = connection
        self._driver: Any = connection.connection.dbapi_connection
        self._watchdog = watchdog
        self._was_entered = False

    def interrupt(self) -> bool:
        return self._database.interrupt(self._driver)

    def run(self, handlers: Sequence[Handler], event: Event, most_seconds: float) -> None:
        """All the handlers' writes stay, or none does. Raises HandlerFailed or DatabaseLost."""
        self._driver.has_savepoint = False
        self._driver.spoiled, self._driver.saw_outage = None, False
        self._database.seal(self._driver, True)
        try:
            for handler in handlers:
                self._run_one(handler, event, min(handler.settings.timeout, most_seconds))
        finally:
            if not (self._connection.closed or self._connection.invalidated):
                self._database.seal(self._driver, False)

    def _run_one(self, handler: Handler, event: Event, seconds: float) -> None:
        session = _HandlerSession(self)
        started = time.perf_counter()
        try:
            with tracing.span(f"handler {handler.name}"):
                self._watchdog.call(seconds, lambda: self._call(handler, event, session))
            if self._watchdog.fired:
                raise Overrun
        except BaseException as error:
            if self._watchdog.database_stalled or self._driver.saw_outage or isinstance(error, Busy):
                raise DatabaseLost("the database failed while a handler ran") from error
            lost = not self._undo(session)
            raise HandlerFailed(handler, error, overran=self._watchdog.fired, transaction_lost=lost) from None
        finally:
            handler.took(time.perf_counter() - started)

    def _call(self, handler: Handler, event: Event, session: "_HandlerSession") -> None:
        assert handler.function
        result = handler.function(event, session)
        if result is not None and (inspect.isawaitable(result) or inspect.isgenerator(result)):
            raise TypeError("the handler returned a coroutine or a generator, so its code has not run")
        if self._connection.closed:
            raise MisusedTransaction("the handler closed its session's connection, which undid its writes")
        if self._driver.spoiled:
            raise MisusedTransaction(f"the handler {self._driver.spoiled} its event's transaction. {_ADVICE}")
        # Flushes what the ORM has pending. The sealed connection takes no notice of the commit.
        session.commit()
        if self._driver.has_savepoint and not self._database.is_sound(self._driver):
            raise MisusedTransaction(f"the handler hid an SQL error, which undid its writes. {_ADVICE}")

    def enter(self) -> Connection:
        """At a handler's first use of the database, and no sooner: on SQLite this takes the write lock."""
        if not self._driver.has_savepoint:
            self._database.begin_writing(self._connection)
            # Having had to wait for the lock is no outage.
            self._driver.saw_outage = False
            if not self._was_entered:
                self._database.begin_handling(self._connection)
                self._was_entered = True
            self._connection.exec_driver_sql("SAVEPOINT webhook_event")
            self._driver.has_savepoint = True
        return self._connection

    def leave(self) -> None:
        """After the transaction's last handler."""
        if self._was_entered:
            self._database.end_handling(self._connection)

    def spoil(self, deed: str) -> None:
        self._driver.spoiled = deed

    def _undo(self, session: Session) -> bool:
        try:
            Session.close(session)
            if self._connection.closed or self._connection.invalidated:
                return False
            # Resets SQLAlchemy's own idea of the transaction; the sealed driver does nothing.
            self._connection.rollback()
            if self._driver.has_savepoint:
                self._connection.exec_driver_sql("ROLLBACK TO SAVEPOINT webhook_event")
        except Exception:
            return False
        return True


_ADVICE = "To recover from an SQL error, wrap the statement in `with session.begin_nested():`."


class _HandlerSession(Session):
    def __init__(self, sandbox: Sandbox) -> None:
        super().__init__(join_transaction_mode="rollback_only", expire_on_commit=False)
        self._sandbox = sandbox

    def get_bind(self, *_args: Any, **_options: Any) -> Connection:
        return self._sandbox.enter()

    def rollback(self) -> None:
        self._sandbox.spoil("rolled back")
        super().rollback()

    def close(self) -> None:
        # `with session:` must not drop what the handler added.
        self.flush()
