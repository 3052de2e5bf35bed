"""What the inbox needs of the user's application. This base class stands for having none."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import cached_property
from typing import Any

from psycopg2 import ProgrammingError
from psycopg2.extensions import parse_dsn
from sqlalchemy import URL, Connection
from sqlalchemy.orm import Session

from webhook_inbox.storage.transactions.sessions import StrictSession

# A handler, with its event bound.
Call = Callable[[Session], object]
Callback = Callable[[], object]


class Application:
    # That of its default database, if it has one.
    database_url: URL | None = None

    def context(self) -> AbstractContextManager[object]:
        """The application's context, which the user's code runs in. Any thread may enter one."""
        return nullcontext()

    def for_threads(self, function: Callable[[Any], Any]) -> Callable[[Any], Any]:
        """Wraps an `after_commit` handler, each of whose calls has a new thread or task."""
        return function

    def connect(self) -> Any:
        """A new driver's connection to its database, for events' transactions. None if it has no database."""
        return None

    def run_handler(self, call: Call, connection: Connection) -> Sequence[Callback]:
        """`connection` is in the event's transaction. Returns what to call once that has committed."""
        with self.context():
            self._run_with(StrictSession(connection, expire_on_commit=False), call)
        return ()

    def _run_with(self, session: Session, call: Call) -> None:
        try:
            if (result := call(session)) is not None:
                self._finish(result)
            # Flushes what the ORM has pending. Nothing commits until the event does.
            if session.in_transaction():
                session.commit()
        except BaseException:
            with suppress(Exception):
                Session.close(session)
            raise

    def _finish(self, result: object) -> None:
        if inspect.isgenerator(result) or inspect.isasyncgen(result):
            raise TypeError("the handler returned a generator, so its code has not run")
        if inspect.isawaitable(result):
            self._wait_for(result)

    def _wait_for(self, awaitable: Awaitable[object]) -> None:
        task = asyncio.ensure_future(awaitable, loop=self._loop)
        try:
            self._loop.run_until_complete(task)
        finally:
            # The time limit interrupts the loop, and not the task.
            if task.cancel():
                self._loop.run_until_complete(asyncio.wait([task]))

    @cached_property
    def _loop(self) -> asyncio.AbstractEventLoop:
        """The event loop of all async handlers, since a client that a module keeps is tied to one loop."""
        return asyncio.new_event_loop()


def libpq_options(options: Mapping[str, object]) -> dict[str, str]:
    """Those of a driver's connection arguments that our own connections need too, such as `sslmode`."""
    known: dict[str, str] = {}
    for name, value in options.items():
        with suppress(ProgrammingError):
            parse_dsn(f"{name}=x")
            known |= {} if value is None else {name: str(value)}
    return known
