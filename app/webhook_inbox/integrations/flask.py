"""A Flask application. With Flask-SQLAlchemy, its default engine joins the event's transaction."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from functools import cached_property
from typing import Any

from flask import Flask
from sqlalchemy import Connection, Engine
from sqlalchemy.orm import Session

from webhook_inbox.config.errors import ConfigError
from webhook_inbox.integrations.application import Application, Call, Callback, libpq_options
from webhook_inbox.storage.transactions.sessions import (
    ApplicationSession,
    detached_driver,
    ending_sessions,
    join_handlers,
    track_sessions,
)

_DRIVERS = ("psycopg2", "psycopg", "pysqlite")


class FlaskApplication(Application):
    def __init__(self, target: Any) -> None:
        """`target` is the application, or a factory that takes no arguments."""
        app = target() if callable(target) and not isinstance(target, Flask) else target
        if not isinstance(app, Flask):
            raise ConfigError(
                f"it must name a Flask application or its factory, and gave {type(app).__name__}"
            )
        self.app = app
        self._db: Any = app.extensions.get("sqlalchemy")
        with app.app_context():
            self._engines: dict[str | None, Engine] = dict(self._db.engines) if self._db else {}
        if self._db:
            self._check_default_engine()
            self.database_url = url = self._engines[None].url
            if url.get_backend_name() == "postgresql":
                arguments = app.config["SQLALCHEMY_ENGINE_OPTIONS"].get("connect_args", {})
                self.database_url = url.update_query_dict(libpq_options(arguments))

    def _check_default_engine(self) -> None:
        if None not in self._engines:
            raise ConfigError("handlers' writes are covered in the default bind: set SQLALCHEMY_DATABASE_URI")
        if (dialect := self._engines[None].dialect).driver not in _DRIVERS:
            raise ConfigError(
                f"the application uses {dialect.name}+{dialect.driver}. The inbox can share PostgreSQL, "
                "through psycopg2 or psycopg, or SQLite."
            )

    def context(self) -> AbstractContextManager[object]:
        return self.app.app_context()

    def connect(self) -> Any:
        if not self._db:
            return None
        join_handlers(self._engines[None], may_roll_back=True)
        track_sessions()
        with self.context():
            return detached_driver(self._engines[None])

    def run_handler(self, call: Call, connection: Connection) -> Sequence[Callback]:
        if not self._db:
            return super().run_handler(call, connection)
        scoped = self._db.session

        def call_and_wait(session: Session) -> None:
            with ending_sessions():
                self._finish(call(session))

        with self.context():
            # One session under both names, so that a row has one object, and no update is lost.
            scoped.registry.set(session := self._session_class(**scoped.session_factory.kw))
            self._run_with(session, call_and_wait)
            # After `db.session.remove()`, the handler has gone on with a new one.
            if scoped() is not session and scoped().in_transaction():
                scoped.commit()
        return ()

    @cached_property
    def _session_class(self) -> Any:
        return type("Session", (ApplicationSession, self._db.session.session_factory.class_), {})
