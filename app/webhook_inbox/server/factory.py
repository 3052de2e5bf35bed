"""The stand-alone service's Flask application."""

from collections.abc import Iterable
from typing import cast
from wsgiref.types import WSGIEnvironment

from flask import Flask, Request, Response
from flask_migrate import Migrate
from werkzeug.routing import MapAdapter

from webhook_inbox.admin.mount import AdminMount, separate_ports
from webhook_inbox.flask import blueprint
from webhook_inbox.inbox import Inbox
from webhook_inbox.ingest.receiver import Receiver
from webhook_inbox.server import health
from webhook_inbox.server.address import admin_address
from webhook_inbox.storage.schema import MIGRATIONS


def create_app(inbox: Inbox | None = None) -> Flask:
    """Reads no inbox.toml and opens no database, so that commands which need neither still run."""
    app = _ServiceFlask(__name__, static_folder=None)
    # Merging slashes takes a redirect, which no provider follows.
    app.url_map.merge_slashes = False
    app.extensions["inbox"] = inbox = inbox or Inbox()
    app.register_blueprint(blueprint(Receiver(lambda: inbox, telemetry=False), _BytesResponse))
    app.register_blueprint(health.blueprint(inbox))
    AdminMount(app, inbox)
    try:
        if address := admin_address():
            app.wsgi_app = separate_ports(app.wsgi_app, address.port)  # type: ignore[method-assign,assignment]
    except ValueError as error:
        raise SystemExit(f"Error: {error}") from None
    Migrate(directory=str(MIGRATIONS)).init_app(app)
    return app


class _ServiceFlask(Flask):
    def create_url_adapter(self, request: Request | None) -> MapAdapter | None:
        """A delivery is routed by its path alone and builds no URL, so its Host header needn't be parsed."""
        if request is not None and request.path.startswith("/webhooks/"):
            return self.url_map.bind("", path_info=request.path, default_method=request.method)
        return super().create_url_adapter(request)


class _BytesResponse(Response):
    """Sends a delivery's answer as it is. Werkzeug would copy the headers and wrap the body first."""

    def get_wsgi_response(
        self, environ: WSGIEnvironment
    ) -> tuple[Iterable[bytes], str, list[tuple[str, str]]]:
        if self.status_code == 204 or environ["REQUEST_METHOD"] == "HEAD":
            return super().get_wsgi_response(environ)
        return cast(list[bytes], self.response), self.status, self.headers.to_wsgi_list()
