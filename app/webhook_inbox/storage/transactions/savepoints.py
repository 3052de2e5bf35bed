"""The application's own transactions, played out as savepoints inside the event's.

Its `commit()` keeps what a connection has written, and its `rollback()` undoes what came since. Several of
its connections may be open at once. One's rollback must never undo another's writes, and each keeps the
settings that it has made, such as a tenant for row-level security.
"""

import itertools
from collections.abc import Callable

from msgspec import Struct, field

from webhook_inbox.storage.transactions.statements import Kind, savepoint_name


class _Uncommitted(Struct, eq=False):
    """What one of the application's connections has done since its last commit."""

    savepoint: str | None = None
    has_written: bool = False
    # No other connection has run a statement since the savepoint.
    is_innermost: bool = True
    # Another has written or committed since this one wrote.
    is_overtaken: bool = False
    # The savepoints that the application has made itself, and whether another has written since.
    nested: dict[str, bool] = field(default_factory=dict)
    # Each makes one of its settings again.
    settings: list[Callable[[], object]] = field(default_factory=list)


class Savepoints:
    def __init__(self, execute: Callable[[str], object]) -> None:
        self._execute = execute
        self._open: dict[object, _Uncommitted] = {}
        self._numbers = itertools.count()
        # Released only if another statement follows, which saves most handlers a round trip.
        self._finished: str | None = None
        self._last_to_set: _Uncommitted | None = None

    def before_statement(self, connection: object, kind: Kind, sql: object, *, may_roll_back: bool) -> bool:
        """False if the statement would undo another connection's writes."""
        if self._finished:
            finished, self._finished = self._finished, None
            self._execute(f"RELEASE SAVEPOINT {finished}")
        own = self._open.setdefault(connection, _Uncommitted())
        self._overtake_others(own, is_write=kind is Kind.WRITE)
        own.has_written |= kind in (Kind.WRITE, Kind.SAVEPOINT)
        if not may_roll_back:
            return True
        if kind is Kind.ROLLBACK_TO:
            return not own.nested.get(savepoint_name(sql))
        if own.savepoint is None:
            name = f"webhook_inbox_{next(self._numbers)}"
            self._execute(f"SAVEPOINT {name}")
            own.savepoint, own.is_innermost = name, True
        if own.settings and self._last_to_set is not own:
            self._last_to_set = own
            for repeat in own.settings:
                repeat()
        if kind is Kind.SAVEPOINT:
            own.nested[savepoint_name(sql)] = False
        return True

    def after_setting(self, connection: object, repeat: Callable[[], object]) -> None:
        self._last_to_set = self._open[connection]
        self._last_to_set.settings.append(repeat)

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
        self._finished = self._last_to_set = None
        self._overtake_others(own, is_write=False)
        self._finish(own)
        return True

    def _overtake_others(self, own: _Uncommitted, *, is_write: bool) -> None:
        for other in self._open.values():
            if other is own:
                continue
            other.is_innermost = False
            if not other.has_written:
                # It has nothing to undo, so it needs none until its next statement.
                other.savepoint = None
            elif is_write:
                other.is_overtaken, other.nested = True, dict.fromkeys(other.nested, True)

    def _finish(self, own: _Uncommitted) -> None:
        # Releasing a savepoint releases all that were made after it.
        if own.is_innermost and own.savepoint:
            self._finished = own.savepoint
