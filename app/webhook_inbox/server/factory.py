from typing import Any

import click
from flask import Flask

from webhook_inbox.admin.mount import Mount, keep_apart
from webhook_inbox.inbox import Inbox
from webhook_inbox.server import health, webhooks
from webhook_inbox.server.address import admin_address
from webhook_inbox.server.shortcuts import RememberingFlask


def create_app(inbox: Inbox | None = None) -> Flask:
    """Reads no inbox.toml and opens no database, so that commands which need neither still run."""
    app = RememberingFlask(__name__, static_folder=None)
    # A provider follows no redirect, and a remembered route knows no host to send it to.
    app.url_map.merge_slashes = False
    app.extensions["inbox"] = inbox = inbox or Inbox()
    app.register_blueprint(webhooks.blueprint(inbox))
    app.register_blueprint(health.blueprint(inbox))
    Mount(app, inbox)
    try:
        if address := admin_address():
            app.wsgi_app = keep_apart(app.wsgi_app, address.port)  # type: ignore[method-assign,assignment]
    except ValueError as error:
        raise SystemExit(f"Error: {error}") from None
    app.cli.add_command(_Migrations(app))
    return app


class _Migrations(click.Command):
    """Stands in for Flask-Migrate's `flask db` until it is run, since Alembic is slow to import."""

    def __init__(self, app: Flask) -> None:
        super().__init__("db", help="Migrate the database.")
        self._app = app

    def make_context(self, *arguments: Any, **options: Any) -> click.Context:
        from flask_migrate import Migrate

        from webhook_inbox.storage.schema import MIGRATIONS

        Migrate(directory=str(MIGRATIONS)).init_app(self._app)
        return self._app.cli.commands["db"].make_context(*arguments, **options)
