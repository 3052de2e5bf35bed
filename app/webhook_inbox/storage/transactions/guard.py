"""A handler's stand-in for the driver's connection: it writes in the event's transaction, and can't end it.

Guarding the driver's interface covers every way there: a session, an engine, Django, and a raw cursor.
"""

import re
from collections.abc import Callable
from contextvars import ContextVar
from functools import cache
from typing import Any

from webhook_inbox.storage.transactions.connection import WorkerConnection
from webhook_inbox.storage.transactions.savepoints import Savepoints

_QUOTED = re.compile(r"""--[^\n]*|/\*.*?\*/|\bE'(?:\\.|[^'])*'|'[^']*'|"[^"]*"|(\$\w*\$).*?\1""", re.S | re.I)
_ENDINGS = r"(commit|end|abort|prepare\s+transaction|rollback(?!(\s+\w+)?\s+to\b))\b"
_MAY_END = re.compile(rf"\b{_ENDINGS}", re.I)
_ENDS = re.compile(rf"(^|;)\s*{_ENDINGS}", re.I)
_BEGINS = re.compile(r"\s*begin(\s+(deferred|immediate|exclusive))?(\s+transaction)?[\s;]*$", re.I)
_READS = re.compile(r"\s*(select|show|pragma)\b", re.I)
# A cursor's methods that run a statement, in any of the drivers.
_METHODS = ("execute", "executemany", "callproc", "copy", "copy_expert", "copy_from", "copy_to", "stream")


class MisusedTransaction(Exception):
    pass


class HandlerTransaction:
    """The event's transaction, for as long as its handlers run. Only in this thread or task."""

    def __init__(self, connection: WorkerConnection) -> None:
        self.connection = connection
        self.savepoints = Savepoints(connection.execute)
        self.is_open = True
        # Whether the database failed under a handler, even if the handler hid the error.
        self.saw_outage = False
        # What a handler did that makes its writes untrustworthy.
        self.misuse: str | None = None
        self._is_used = False

    def __enter__(self) -> "HandlerTransaction":
        self._token = _current.set(self)
        return self

    def __exit__(self, *_: object) -> None:
        # A task that the handler left running keeps its copy of the variable.
        self.is_open = False
        _current.reset(self._token)

    def before_statement(self) -> None:
        if self._is_used:
            return self._check_open()
        # No sooner than this, since on SQLite it takes the write lock.
        self.connection.before_handlers()
        self._is_used = True
        return None

    def check(self) -> None:
        """Raises MisusedTransaction unless what has been written can be committed."""
        if self._is_used:
            self._check_open()
        if self.connection.is_aborted:
            self.misuse = self.misuse or "hid an SQL error, which undid its writes"
        if self.misuse:
            raise MisusedTransaction(
                f"the handler {self.misuse}. To recover from an SQL error, wrap the statement in "
                "`with session.begin_nested():`, or in Django's `with transaction.atomic():`."
            )

    def _check_open(self) -> None:
        # Some of SQLite's errors end the transaction, and the next statement would commit by itself.
        if not self.connection.is_in_transaction:
            raise MisusedTransaction("the handler hid an SQL error that ended its event's transaction")


_current: ContextVar[HandlerTransaction | None] = ContextVar("webhook_inbox.transaction", default=None)


def current_transaction() -> HandlerTransaction | None:
    transaction = _current.get()
    return transaction if transaction and transaction.is_open else None


def _transaction() -> HandlerTransaction:
    if transaction := current_transaction():
        return transaction
    raise MisusedTransaction(
        "this connection is a handler's, and can't be used after it or from another thread"
    )


class GuardedConnection:
    """It belongs to whichever handler is running, so one that the application keeps works in the next too."""

    # These are the application's to set, and never reach the driver.
    __slots__ = ("_has_begun", "_may_roll_back", "autocommit", "isolation_level")

    def __init__(self, *, may_roll_back: bool) -> None:
        """Without `may_roll_back`, a rollback that would undo a write fails the event."""
        self._may_roll_back = may_roll_back
        self._has_begun = False
        self.autocommit = False
        self.isolation_level: object = ""

    def __getattr__(self, name: str) -> Any:
        if name in ("executescript", "reset", "set_session", "transaction"):
            raise MisusedTransaction(
                f"a handler can't call {name}(), which would end its event's transaction"
            )
        return getattr(_transaction().connection.driver, name)

    def __enter__(self) -> "GuardedConnection":
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        return self.rollback() if kind else self.commit()

    def cursor(self, *arguments: Any, **options: Any) -> Any:
        cursor = _transaction().connection.cursor(_guarded, *arguments, **options)
        cursor.guard = self
        return cursor

    def execute(self, *arguments: Any, **options: Any) -> Any:
        return self.cursor().execute(*arguments, **options)

    def executemany(self, *arguments: Any) -> Any:
        return self.cursor().executemany(*arguments)

    def commit(self) -> None:
        self._has_begun = False
        if transaction := current_transaction():
            transaction.savepoints.commit(self)

    def rollback(self) -> None:
        is_autocommit = self.autocommit is True or self.isolation_level is None
        if is_autocommit and not self._has_begun:
            return self.commit()
        self._has_begun = False
        if (transaction := current_transaction()) and not transaction.savepoints.rollback(self):
            transaction.misuse = (
                "rolled back one of its connections after another had written"
                if self._may_roll_back
                else "rolled back its event's transaction"
            )
        return None

    close = rollback

    def set_isolation_level(self, level: int | None) -> None:
        """As psycopg2's, where 0 is autocommit. The event's transaction keeps its own level."""
        self.rollback()
        self.autocommit = level == 0

    def run(self, method: Callable[..., Any], cursor: Any, sql: Any, *arguments: Any, **options: Any) -> Any:
        transaction = _transaction()
        text = sql if isinstance(sql, str) else sql.decode("latin-1") if isinstance(sql, bytes) else ""
        if _MAY_END.search(text) and _ENDS.search(_QUOTED.sub(" ", text)):
            transaction.misuse = "sent SQL that would end its event's transaction"
            transaction.check()
        if _BEGINS.match(text):
            # Many applications send their own to SQLite.
            self._has_begun = True
            return cursor
        try:
            transaction.before_statement()
            transaction.savepoints.before_statement(
                self, is_write=not _READS.match(text), may_roll_back=self._may_roll_back
            )
            return method(cursor, sql, *arguments, **options)
        except Exception as error:
            transaction.saw_outage |= transaction.connection.is_outage(error)
            raise


@cache
def _guarded(kind: type) -> type:
    """A subclass, since the drivers' own helpers accept no other kind of cursor."""

    def guarding(method: Callable[..., Any]) -> Callable[..., Any]:
        return lambda cursor, *arguments, **options: cursor.guard.run(method, cursor, *arguments, **options)

    members: dict[str, Any] = {
        name: guarding(getattr(kind, name)) for name in _METHODS if hasattr(kind, name)
    }
    members["executescript"] = lambda cursor, _: cursor.guard.executescript
    # A cursor reads its connection while it is made, before it has a guard.
    members["connection"] = property(lambda cursor: cursor.guard or _transaction().connection.driver)
    return type(kind.__name__, (kind,), members | {"guard": None})
