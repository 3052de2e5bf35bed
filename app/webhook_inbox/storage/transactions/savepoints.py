"""The application's own transactions, played out as savepoints inside the event's.

Its `commit()` keeps what a connection has written, and its `rollback()` undoes what came since. Several of
its connections may be open at once, and one's rollback must never undo another's writes.
"""

import itertools
from collections.abc import Callable

from msgspec import Struct


class _Uncommitted(Struct):
    """What one of the application's connections has done since its last commit."""

    savepoint: str | None = None
    has_written: bool = False
    # No other connection has run a statement since the savepoint.
    is_innermost: bool = True
    # Another has written or committed since this one wrote.
    is_overtaken: bool = False


class Savepoints:
    def __init__(self, execute: Callable[[str], object]) -> None:
        self._execute = execute
        self._open: dict[object, _Uncommitted] = {}
        self._names = (f"webhook_inbox_{number}" for number in itertools.count())
        # Released only if another statement follows, which saves most handlers a round trip.
        self._finished: str | None = None

    def before_statement(self, connection: object, *, is_write: bool, may_roll_back: bool) -> None:
        if self._finished:
            finished, self._finished = self._finished, None
            self._execute(f"RELEASE SAVEPOINT {finished}")
        own = self._open.setdefault(connection, _Uncommitted())
        for other in self._open.values():
            if other is not own:
                other.is_innermost = False
                other.is_overtaken |= is_write and other.has_written
                # One that has only read needs none until its next statement.
                other.savepoint = other.savepoint if other.has_written else None
        if may_roll_back and own.savepoint is None:
            name = next(self._names)
            self._execute(f"SAVEPOINT {name}")
            own.savepoint, own.is_innermost = name, True
        own.has_written |= is_write

    def commit(self, connection: object) -> None:
        if own := self._open.pop(connection, None):
            self._finish(own)
            for other in self._open.values():
                other.is_overtaken |= other.has_written and not other.is_innermost

    def rollback(self, connection: object) -> bool:
        """False if its writes can't be undone alone."""
        own = self._open.pop(connection, None)
        if own is None or own.savepoint is None:
            return not (own and own.has_written)
        if own.is_overtaken:
            return False
        self._execute(f"ROLLBACK TO SAVEPOINT {own.savepoint}")
        self._finished = None
        for other in self._open.values():
            other.savepoint = other.savepoint if other.has_written else None
        self._finish(own)
        return True

    def _finish(self, own: _Uncommitted) -> None:
        # Releasing a savepoint releases all that were made after it.
        if own.is_innermost and own.savepoint:
            self._finished = own.savepoint
