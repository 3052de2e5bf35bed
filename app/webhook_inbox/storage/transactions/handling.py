"""The event's transaction while its handlers run: what they may do in it, and what they have done."""

import threading
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from typing import Any

from webhook_inbox.storage.transactions.connection import WorkerConnection
from webhook_inbox.storage.transactions.savepoints import Savepoints
from webhook_inbox.storage.transactions.statements import Kind

_UNDOES_ANOTHER = "rolled back one of its connections after another had written"
ROLLED_BACK = "rolled back its event's transaction"


class MisusedTransaction(Exception):
    pass


class HandlerTransaction:
    """Entering it makes it `current`, here and in the tasks and `asyncio.to_thread` calls that start here."""

    def __init__(self, connection: WorkerConnection) -> None:
        self.connection = connection
        self.savepoints = Savepoints(connection.execute)
        # SQLAlchemy sessions that the handler has begun.
        self.sessions: set[Any] = set()
        self.is_open = True
        # Whether the database failed under a handler, even if the handler hid the error.
        self.saw_outage = False
        # What a handler did that makes its writes untrustworthy.
        self.misuse: str | None = None
        self._is_used = False
        # A handler's threads take turns at the connection.
        self._lock = threading.RLock()

    def __enter__(self) -> "HandlerTransaction":
        self._token = current.set(self)
        return self

    def __exit__(self, *_: object) -> None:
        # A task or thread that the handler left running keeps its copy of `current`, and is refused.
        self.is_open = False
        current.reset(self._token)
        while not self._lock.acquire(timeout=0.05):
            with suppress(Exception):
                self.connection.interrupt()
        self._lock.release()

    def run(
        self, user: object, kind: Kind, sql: object, send: Callable[[], Any], *, may_roll_back: bool
    ) -> Any:
        """Calls `send`, which runs a statement for one of the handler's connections."""
        with self._lock:
            self.refuse_if_ended()
            if kind is Kind.END:
                self.fail("sent SQL that would end its event's transaction")
            try:
                self._begin_or_check()
                if not self.savepoints.before_statement(user, kind, sql, may_roll_back=may_roll_back):
                    self.fail(_UNDOES_ANOTHER)
                return send()
            except Exception as error:
                self.saw_outage |= self.connection.is_outage(error)
                raise

    def commit(self, user: object) -> None:
        with self._lock:
            self.savepoints.commit(user)

    def rollback(self, user: object, *, may_roll_back: bool) -> None:
        with self._lock:
            if self.is_open and not self.savepoints.rollback(user):
                self.misuse = _UNDOES_ANOTHER if may_roll_back else ROLLED_BACK

    def check(self) -> None:
        """Raises MisusedTransaction unless what has been written can be committed."""
        if self._is_used:
            self._begin_or_check()
        if self.misuse or self.connection.is_aborted:
            self.fail(self.misuse or "hid an SQL error, which undid its writes")

    def fail(self, misuse: str) -> None:
        self.misuse = misuse
        raise MisusedTransaction(
            f"the handler {misuse}. To recover from an SQL error, wrap the statement in "
            "`with session.begin_nested():`, or in Django's `with transaction.atomic():`."
        )

    def refuse_if_ended(self) -> None:
        if not self.is_open:
            raise MisusedTransaction("the handler that started this task or thread has ended")

    def _begin_or_check(self) -> None:
        if not self._is_used:
            # No sooner than this, since on SQLite it takes the write lock.
            self.connection.before_handlers()
            self._is_used = True
        elif not self.connection.is_in_transaction:
            # Some of SQLite's errors end the transaction, and the next statement would commit by itself.
            self.fail("hid an SQL error that ended its event's transaction")


current: ContextVar[HandlerTransaction | None] = ContextVar("webhook_inbox.transaction", default=None)
