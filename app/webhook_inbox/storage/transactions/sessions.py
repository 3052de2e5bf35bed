"""Puts SQLAlchemy's engines and sessions in the event's transaction."""

from typing import Any

from sqlalchemy import Engine, NullPool, PoolProxiedConnection
from sqlalchemy.orm import Session

from webhook_inbox.storage.transactions.guard import GuardedConnection, current_transaction


def join_handlers(engine: Engine, *, may_roll_back: bool) -> None:
    """From now on, each connection that a handler takes from the engine is in its event's transaction."""
    if not isinstance(engine.pool, _JoiningPool):
        engine.pool = _JoiningPool(engine, may_roll_back)


class _JoiningPool(NullPool):
    def __init__(self, engine: Engine, may_roll_back: bool) -> None:
        super().__init__(lambda: GuardedConnection(may_roll_back=may_roll_back), dialect=engine.dialect)
        self._usual = engine.pool

    def connect(self) -> PoolProxiedConnection:
        return super().connect() if current_transaction() else self._usual.connect()

    def dispose(self) -> None:
        self._usual.dispose()

    def recreate(self) -> "_JoiningPool":
        self._usual = self._usual.recreate()
        return self


class HandlerSession(Session):
    """The `session` that a handler is given."""

    def close(self) -> None:
        # `with session:` must not drop what the handler added.
        if self.is_active:
            self.flush()
        else:
            super().close()


class StrictSession(HandlerSession):
    """Where there is no savepoint to go back to, any rollback fails the event."""

    def rollback(self) -> None:
        if transaction := current_transaction():
            transaction.misuse = "rolled back its event's transaction"
        super().rollback()


def detached_driver(engine: Engine) -> Any:
    """A driver's connection, set up by the engine's listeners, that its pool then forgets."""
    pooled = engine.raw_connection()
    driver = pooled.dbapi_connection
    pooled.detach()
    return driver
