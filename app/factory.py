from flask import Flask
from flask_migrate import Migrate

from app.cli.main import inbox_commands
from app.inbox import Inbox
from app.storage.schema import MIGRATIONS
from app.web import health, webhooks


def create_app(inbox: Inbox | None = None) -> Flask:
    """Reads no inbox.toml and opens no database, so that commands which need neither still run."""
    app = Flask("app", static_folder=None)
    app.extensions["inbox"] = inbox = inbox or Inbox()
    Migrate(app, directory=str(MIGRATIONS))
    app.register_blueprint(webhooks.blueprint(inbox))
    app.register_blueprint(health.blueprint(inbox))
    app.cli.add_command(inbox_commands)
    return app
