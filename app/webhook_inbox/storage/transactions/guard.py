"""A handler's stand-in for the driver's connection: it writes in the event's transaction, and can't end it.

Guarding the driver's interface covers every way there: a session, an engine, Django, and a raw cursor.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

from webhook_inbox.storage.transactions.handling import HandlerTransaction, MisusedTransaction, current
from webhook_inbox.storage.transactions.statements import Kind, kind_of

# A cursor's methods that run a statement, in any of the drivers.
_METHODS = ("execute", "executemany", "callproc", "copy", "copy_expert", "copy_from", "copy_to", "stream")


def _transaction() -> HandlerTransaction:
    if (transaction := current.get()) is None:
        raise MisusedTransaction(
            "this connection is a handler's, so no other thread or later code can use it"
        )
    transaction.refuse_if_ended()
    return transaction


class GuardedConnection:
    """It belongs to whichever handler is running, so one that the application keeps works in the next too."""

    __slots__ = ("_has_begun", "_may_roll_back", "autocommit", "isolation_level")

    def __init__(self, *, may_roll_back: bool) -> None:
        """Without `may_roll_back`, a rollback that would undo a write fails the event."""
        self._may_roll_back = may_roll_back
        self._has_begun = False
        # These are the application's to set, and never reach the driver.
        self.autocommit = False
        self.isolation_level: object = ""

    def __getattr__(self, name: str) -> Any:
        transaction = _transaction()
        if name in ("executescript", "reset", "set_session", "transaction"):
            transaction.fail(f"called {name}(), which would end its event's transaction")
        return getattr(transaction.connection.driver, name)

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
        if transaction := current.get():
            transaction.commit(self)

    def rollback(self) -> None:
        if (self.autocommit is True or self.isolation_level is None) and not self._has_begun:
            self.commit()
        self._has_begun = False
        if transaction := current.get():
            transaction.rollback(self, may_roll_back=self._may_roll_back)

    close = rollback

    def set_isolation_level(self, level: int | None) -> None:
        """As psycopg2's, where 0 is autocommit. The event's transaction keeps its own level."""
        self.rollback()
        self.autocommit = level == 0

    def run(self, method: Callable[..., Any], cursor: Any, sql: Any, *arguments: Any, **options: Any) -> Any:
        transaction, kind = _transaction(), kind_of(sql)
        if kind is Kind.BEGIN:
            # Many applications send their own to SQLite.
            self._has_begun = True
            return cursor
        send = partial(method, cursor, sql, *arguments, **options)
        result = transaction.run(self, kind, sql, send, may_roll_back=self._may_roll_back)
        if kind is Kind.SETTING:
            transaction.savepoints.after_setting(
                self, lambda: method(self.cursor(), sql, *arguments, **options)
            )
        return result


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
