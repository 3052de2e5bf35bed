"""A Django project. While a handler runs, its default database connection is the event's."""

import copy
import inspect
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from typing import Any

import django
from asgiref.sync import ThreadSensitiveContext, sync_to_async
from django.apps import apps
from django.db import DEFAULT_DB_ALIAS, close_old_connections, connections
from django.db.backends.signals import connection_created
from django.db.transaction import atomic
from psycopg2 import extensions, extras
from sqlalchemy import URL, Connection, event
from sqlalchemy.orm import SessionTransaction

from webhook_inbox.integrations.application import Application, Call, Callback, libpq_options
from webhook_inbox.storage.transactions.guard import GuardedConnection
from webhook_inbox.storage.transactions.handling import MisusedTransaction, current
from webhook_inbox.storage.transactions.sessions import StrictSession


class DjangoApplication(Application):
    def __init__(self, settings_module: str) -> None:
        # As in manage.py, the variable wins: it is how a deployment chooses its production settings.
        os.environ.setdefault("DJANGO_SETTINGS_MODULE", settings_module)
        if not apps.ready:
            django.setup()
        default = connections[DEFAULT_DB_ALIAS]
        self.database_url = _url(default.vendor, default.settings_dict)
        self._joined: Any = None

    @contextmanager
    def context(self) -> Iterator[None]:
        # As Django does around a request.
        close_old_connections()
        default = connections[DEFAULT_DB_ALIAS]
        # Nothing retries an `on_commit` callback, so it must not get a connection from before a restart.
        default.health_check_enabled = default is not self._joined
        try:
            yield
        finally:
            close_old_connections()

    def for_threads(self, function: Callable[[Any], Any]) -> Callable[[Any], Any]:
        """Django keeps a connection for each thread, which must close with it, whatever CONN_MAX_AGE is."""

        def call(event: Any) -> Any:
            try:
                return function(event)
            finally:
                connections.close_all()

        async def call_async(event: Any) -> Any:
            async with _own_orm_thread():
                return await function(event)

        return call_async if inspect.iscoroutinefunction(function) else call

    def connect(self) -> Any:
        default = connections[DEFAULT_DB_ALIAS]
        _keep_from_handlers(default)
        connection_created.connect(_keep_from_handlers)
        settings = copy.copy(default.settings_dict)
        settings["OPTIONS"] = {name: value for name, value in settings["OPTIONS"].items() if name != "pool"}
        # Django would open a named cursor on the driver's connection, past the guard.
        settings |= {"AUTOCOMMIT": True, "CONN_HEALTH_CHECKS": False, "DISABLE_SERVER_SIDE_CURSORS": True}
        self._joined = type("DatabaseWrapper", (_InEventTransaction, type(default)), {})(settings)
        return self._joined.open_for_events()

    def run_handler(self, call: Call, connection: Connection) -> Sequence[Callback]:
        engine = connection.engine
        if engine.dialect.name == "postgresql" and not event.contains(
            engine, "before_cursor_execute", _load_as_usual
        ):
            event.listen(engine, "before_cursor_execute", _load_as_usual)
        joined, usual = self._joined, connections[DEFAULT_DB_ALIAS]
        joined.reset()
        connections[DEFAULT_DB_ALIAS] = joined
        try:
            with self.context():
                self._run_with(_Session(connection, expire_on_commit=False), call)
        finally:
            connections[DEFAULT_DB_ALIAS] = usual
        if joined.needs_rollback:
            raise MisusedTransaction(
                "the handler hid a database error, or asked for a rollback, outside any block of its own. "
                "Wrap what may be undone in `with transaction.atomic():`."
            )
        return [function for _, function, _ in joined.run_on_commit]

    def _wait_for(self, awaitable: Awaitable[object]) -> None:
        async def joined() -> None:
            async with _own_orm_thread():
                await sync_to_async(connections.__setitem__)(DEFAULT_DB_ALIAS, self._joined)
                await awaitable

        super()._wait_for(joined())


@asynccontextmanager
async def _own_orm_thread() -> AsyncIterator[None]:
    """The ORM's async calls run in a thread. As around an ASGI request, this gives them one of their own."""
    async with ThreadSensitiveContext():
        try:
            yield
        finally:
            await sync_to_async(connections.close_all)()


class _Session(StrictSession):
    @contextmanager
    def begin_nested(self) -> Iterator[SessionTransaction]:  # type: ignore[override]
        """Also undoes what the ORM wrote in the block, and drops its `on_commit` callbacks."""
        with atomic(), super().begin_nested() as nested:
            yield nested


class _InEventTransaction:
    """Mixed into Django's database wrapper, which then acts as it does inside `atomic`."""

    def open_for_events(self: Any) -> Any:
        """Returns the driver's connection, set up as Django does it."""
        self.connect()
        driver, self.connection = self.connection, GuardedConnection(may_roll_back=False)
        self.autocommit = False
        self.inc_thread_sharing()
        return driver

    def reset(self: Any) -> None:
        self.in_atomic_block, self.needs_rollback = True, False
        for state in (self.atomic_blocks, self.savepoint_ids, self.run_on_commit):
            state.clear()

    def rollback(self: Any) -> None:
        self.needs_rollback = True

    def _ignore(self, *_arguments: object, **_options: object) -> None:
        """The transaction and the connection are the worker's to end."""

    commit = set_autocommit = close = close_if_unusable_or_obsolete = _ignore


def _keep_from_handlers(connection: Any, **_: object) -> None:
    """Django gives each thread a connection of its own, where a handler's writes would commit at once."""
    is_usual = connection.alias == DEFAULT_DB_ALIAS and not isinstance(connection, _InEventTransaction)
    if is_usual and _refuse_handlers not in connection.execute_wrappers:
        connection.execute_wrappers.insert(0, _refuse_handlers)


def _refuse_handlers(execute: Callable[..., object], *arguments: object) -> object:
    if transaction := current.get():
        transaction.refuse_if_ended()
        transaction.misuse = "used the ORM from a thread outside its event's transaction"
        raise MisusedTransaction(f"the handler {transaction.misuse}. Use `sync_to_async` with its defaults.")
    return execute(*arguments)


def _load_as_usual(_connection: object, cursor: Any, *_: object) -> None:
    """Django has its driver leave jsonb as text, and relabel times. SQLAlchemy expects neither."""
    if isinstance(cursor, extensions.cursor):
        extras.register_default_jsonb(cursor)
        return
    import psycopg

    for name in ("jsonb", "timestamptz", "inet", "cidr"):
        oid = psycopg.adapters.types[name].oid
        cursor.adapters.register_loader(oid, psycopg.adapters.get_loader(oid, psycopg.pq.Format.TEXT))


def _url(vendor: str, settings: dict[str, Any]) -> URL:
    if vendor != "postgresql":
        return URL.create(vendor, database=str(settings["NAME"]))
    host = settings["HOST"]
    is_socket = host.startswith("/")
    return URL.create(
        vendor,
        settings["USER"] or None,
        settings["PASSWORD"] or None,
        None if is_socket else host or None,
        int(settings["PORT"]) if settings["PORT"] else None,
        settings["NAME"] or None,
        libpq_options(settings["OPTIONS"]) | ({"host": host} if is_socket else {}),
    )
