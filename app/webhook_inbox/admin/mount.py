"""Routes /inbox, /api and /metrics to the admin application, which is made when it is first needed."""

from collections.abc import Iterable
from functools import cached_property
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from flask import Flask
from werkzeug.exceptions import NotFound
from werkzeug.routing import BaseConverter

from webhook_inbox.inbox import Inbox

_PREFIXES = ("inbox", "api", "metrics")


class Anything(BaseConverter):
    """An ID may hold any character. Werkzeug's `path` takes neither a line break nor a leading slash."""

    regex = r"[\s\S]+?"
    part_isolating = False


class AdminMount:
    def __init__(self, app: Flask, inbox: Inbox) -> None:
        self._inbox = inbox
        app.url_map.converters["anything"] = Anything
        for prefix in _PREFIXES:
            for rule in (f"/{prefix}", f"/{prefix}/", f"/{prefix}/<anything:_rest>"):
                app.add_url_rule(rule, "admin", self._view, methods=["GET", "POST"], merge_slashes=False)
        app.extensions["admin"] = self

    @cached_property
    def application(self) -> Flask:
        from webhook_inbox.admin.application import create_admin

        return create_admin(self._inbox)

    def _view(self, _rest: str = "") -> WSGIApplication:
        return self.application


def separate_ports(application: WSGIApplication, admin_port: int) -> WSGIApplication:
    """Serves the admin URLs only on `admin_port`, and webhooks only on the other ports."""

    def dispatch(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        # The socket is asked, since on a Unix socket SERVER_PORT is whatever the Host header says.
        socket = environ.get("gunicorn.socket")
        is_admin_port = socket is not None and socket.getsockname()[1:2] == (admin_port,)
        prefix = environ["PATH_INFO"].lstrip("/").partition("/")[0]
        is_misplaced = prefix == "webhooks" if is_admin_port else prefix in _PREFIXES
        return (NotFound() if is_misplaced else application)(environ, start_response)

    return dispatch
