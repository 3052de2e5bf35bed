from flask import Flask
from flask_migrate import Migrate

from app.cli.main import inbox_commands
from app.inbox import Inbox
from app.storage.schema import MIGRATIONS
from app.web import health, webhooks
from app.web.address import admin_address
from app.web.admin.mount import Mount, keep_apart


def create_app(inbox: Inbox | None = None) -> Flask:
    """Reads no inbox.toml and opens no database, so that commands which need neither still run."""
    app = Flask("app", static_folder=None)
    app.extensions["inbox"] = inbox = inbox or Inbox()
    Migrate(directory=str(MIGRATIONS)).init_app(app)
    app.register_blueprint(webhooks.blueprint(inbox))
    app.register_blueprint(health.blueprint(inbox))
    Mount(app, inbox)
    try:
        if address := admin_address():
            app.wsgi_app = keep_apart(app.wsgi_app, address.port)  # type: ignore[method-assign,assignment]
    except ValueError as error:
        raise SystemExit(f"Error: {error}") from None
    app.cli.add_command(inbox_commands)
    return app
