"""The connection that a worker process runs events' transactions on.

With [app], the application opens it, so that it has the driver and the set-up that its ORM expects.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from sqlalchemy import Connection, Engine, Select

from webhook_inbox.storage.sql import Writes

Query = Select[*tuple[Any, ...]]
Rows = Sequence[Sequence[Any]]


class WorkerConnection(ABC):
    def __init__(self, driver: Any, engine: Engine) -> None:
        """`engine` is one whose only connection is `driver`, which is in autocommit mode."""
        self.driver = driver
        self.engine = engine
        self._connection = engine.connect()
        self._for_handlers: Connection | None = None
        self.is_closed = False

    def for_handlers(self) -> Connection:
        """The guarded connection of a handler's `session`, used again unless a handler has changed it."""
        last = self._for_handlers
        if (
            last is None
            or last.closed
            or last.invalidated
            or last.in_transaction()
            or last.get_execution_options()
        ):
            last = self._for_handlers = self.engine.connect()
        return last

    @abstractmethod
    def begin(
        self, keys: set[int], seconds: float, queries: tuple[Query, ...], parameters: dict[str, Any]
    ) -> tuple[set[int], list[Rows]]:
        """Begins a transaction of at most `seconds`, locks the keys, and then reads.

        Returns the keys that other transactions hold, and each query's rows.
        """

    @abstractmethod
    def read(self, query: Query, parameters: dict[str, Any]) -> Rows:
        """Before any handler runs."""

    def before_handlers(self) -> None:  # noqa: B027
        """Comes before the first statement of the event's handlers."""

    @abstractmethod
    def after_handlers(self) -> Connection:
        """For statements whose results are needed before the commit."""

    @abstractmethod
    def commit(self, writes: Writes) -> None:
        """Runs the writes, and commits."""

    def rollback(self) -> None:
        """Closes the connection if that is the only way."""
        try:
            if self.is_in_transaction:
                self._send_rollback()
            elif self.is_lost:
                self.close()
        except Exception:
            self.close()

    def _send_rollback(self) -> None:
        self.execute("ROLLBACK")

    def close(self) -> None:
        self.is_closed = True
        with suppress(Exception):
            self._connection.invalidate()

    @abstractmethod
    def execute(self, sql: str) -> object:
        """One statement, with no parameters."""

    @abstractmethod
    def cursor(self, subclass: Callable[[type], type], *arguments: Any, **options: Any) -> Any:
        """As the driver's `cursor`, but of `subclass(kind)`, where `kind` is the class that it would use."""

    @abstractmethod
    def interrupt(self) -> bool:
        """Stops the running statement, from another thread. True if there is known to have been one."""

    @abstractmethod
    def is_outage(self, error: BaseException) -> bool:
        """Whether the driver's error means that the database is down or full."""

    @property
    @abstractmethod
    def is_in_transaction(self) -> bool: ...

    @property
    def is_aborted(self) -> bool:
        """Whether a failed statement keeps the transaction from committing."""
        return False

    @property
    def is_lost(self) -> bool:
        return False
