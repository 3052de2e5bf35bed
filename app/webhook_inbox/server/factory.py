"""The stand-alone service's Flask application."""

from flask import Flask
from flask_migrate import Migrate

from webhook_inbox.admin.mount import AdminMount, separate_ports
from webhook_inbox.flask import blueprint
from webhook_inbox.inbox import Inbox
from webhook_inbox.ingest.receiver import Receiver
from webhook_inbox.server import health
from webhook_inbox.server.address import admin_address
from webhook_inbox.storage.schema import MIGRATIONS


def create_app(inbox: Inbox | None = None) -> Flask:
    """Reads no inbox.toml and opens no database, so that commands which need neither still run."""
    app = Flask(__name__, static_folder=None)
    # Merging slashes takes a redirect, which no provider follows.
    app.url_map.merge_slashes = False
    app.extensions["inbox"] = inbox = inbox or Inbox()
    app.register_blueprint(blueprint(Receiver(lambda: inbox, telemetry=False)))
    app.register_blueprint(health.blueprint(inbox))
    AdminMount(app, inbox)
    try:
        if address := admin_address():
            app.wsgi_app = separate_ports(app.wsgi_app, address.port)  # type: ignore[method-assign,assignment]
    except ValueError as error:
        raise SystemExit(f"Error: {error}") from None
    Migrate(directory=str(MIGRATIONS)).init_app(app)
    return app
