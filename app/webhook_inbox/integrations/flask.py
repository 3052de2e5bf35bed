"""A Flask application, with Flask-SQLAlchemy or without."""

from contextlib import AbstractContextManager
from typing import Any

from flask import Flask

from webhook_inbox.config.errors import ConfigError
from webhook_inbox.integrations.application import Application


class FlaskApplication(Application):
    def __init__(self, target: Any) -> None:
        """`target` is the application, or a factory that takes no arguments."""
        app = target() if callable(target) and not isinstance(target, Flask) else target
        if not isinstance(app, Flask):
            raise ConfigError(
                f"it must name a Flask application or its factory, and gave {type(app).__name__}"
            )
        self.app = app
        self._db = app.extensions.get("sqlalchemy")
        with app.app_context():
            self._engine = self._db and self._db.engines.get(None)
        self.database_url = self._engine and self._engine.url

    def context(self) -> AbstractContextManager[object]:
        return self.app.app_context()
