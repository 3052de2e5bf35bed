"""Puts SQLAlchemy's engines and sessions in the event's transaction."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from sqlalchemy import Engine, NullPool, PoolProxiedConnection, event
from sqlalchemy.orm import Session

from webhook_inbox.storage.transactions.guard import GuardedConnection
from webhook_inbox.storage.transactions.handling import ROLLED_BACK, current


def join_handlers(engine: Engine, *, may_roll_back: bool) -> None:
    """From now on, each connection that a handler takes from the engine is in its event's transaction."""
    if not isinstance(engine.pool, _JoiningPool):
        engine.pool = _JoiningPool(engine, may_roll_back)


class _JoiningPool(NullPool):
    def __init__(self, engine: Engine, may_roll_back: bool) -> None:
        super().__init__(lambda: GuardedConnection(may_roll_back=may_roll_back), dialect=engine.dialect)
        self._usual = engine.pool

    def connect(self) -> PoolProxiedConnection:
        return super().connect() if current.get() else self._usual.connect()

    def dispose(self) -> None:
        self._usual.dispose()

    def recreate(self) -> "_JoiningPool":
        self._usual = self._usual.recreate()
        return self


class StrictSession(Session):
    """A handler's `session` where there is no savepoint to go back to, so any rollback fails the event."""

    def rollback(self) -> None:
        if transaction := current.get():
            transaction.misuse = ROLLED_BACK
        super().rollback()

    def close(self) -> None:
        # `with session:` must not drop what the handler added.
        self.flush()


class ApplicationSession(Session):
    """Mixed into the application's own class of session, for the one that a handler is given."""

    def close(self) -> None:
        # A handler needn't commit, so closing keeps its work, unless an exception has cut that short.
        if self.is_active and sys.exception() is None:
            self.flush()
        else:
            super().close()


@contextmanager
def ending_sessions() -> Iterator[None]:
    """Rolls back the sessions of its own that a handler leaves open. A later event would commit them."""
    transaction = current.get()
    assert transaction
    try:
        yield
    finally:
        for session in transaction.sessions:
            with suppress(Exception):
                session.rollback()
        transaction.sessions.clear()


def track_sessions() -> None:
    """For `ending_sessions`."""
    if not event.contains(Session, "after_transaction_create", _note_session):
        event.listen(Session, "after_transaction_create", _note_session)


def _note_session(session: Session, _transaction: object) -> None:
    if (transaction := current.get()) and isinstance(getattr(session.bind, "pool", None), _JoiningPool):
        transaction.sessions.add(session)


def detached_driver(engine: Engine) -> Any:
    """A driver's connection, set up by the engine's listeners, that its pool then forgets."""
    pooled = engine.raw_connection()
    driver = pooled.dbapi_connection
    pooled.detach()
    return driver
