"""Puts the operators' application together: who may come in, how many at once, and what a failure says."""

from flask import Flask, Response, request
from flask.typing import ResponseReturnValue
from pydantic import ValidationError
from sqlalchemy.exc import SQLAlchemyError
from werkzeug.exceptions import HTTPException

from webhook_inbox.admin import metrics
from webhook_inbox.admin.access import Access
from webhook_inbox.admin.admin_limits import AdminInbox, RequestLimiter
from webhook_inbox.admin.api import routes as api
from webhook_inbox.admin.dashboard import site
from webhook_inbox.admin.mount import Anything
from webhook_inbox.config.errors import explain
from webhook_inbox.inbox import Inbox
from webhook_inbox.operations.errors import Impossible, NotFound
from webhook_inbox.storage.database import Busy, describe
from webhook_inbox.telemetry.log import log

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
}


def create_admin(inbox: Inbox) -> Flask:
    admin = Flask(__name__, static_folder=None)
    admin.config["MAX_CONTENT_LENGTH"] = 65_536
    admin.url_map.converters["anything"] = Anything
    admin.url_map.merge_slashes = False
    admin.extensions["inbox"] = AdminInbox(inbox)
    admin.extensions["access"] = access = Access(inbox.environment.admin_token)
    admin.before_request(access.guard)
    RequestLimiter(admin)
    admin.after_request(_secure)
    for kind in (HTTPException, ValidationError, NotFound, Impossible, Busy, SQLAlchemyError):
        admin.register_error_handler(kind, _report)
    admin.register_blueprint(api.blueprint)
    admin.register_blueprint(metrics.blueprint)
    site.install(admin)
    return admin


def _secure(response: Response) -> Response:
    response.headers.update(_HEADERS)
    response.headers.setdefault("Cache-Control", "no-store")
    return response


def _report(error: Exception) -> ResponseReturnValue:
    headers = {}
    if isinstance(error, HTTPException):
        status, message = error.code or 500, error.description or error.name
        headers = {name: value for name, value in error.get_headers() if name != "Content-Type"}
    elif isinstance(error, ValidationError):
        status, message = 400, explain(error)
    elif isinstance(error, NotFound | Impossible):
        status, message = 404 if isinstance(error, NotFound) else 409, str(error)
    else:
        log("error", role="admin", error=describe(error))
        status, message, headers = 503, f"the database failed: {describe(error)}", {"Retry-After": "5"}
    if request.path.startswith("/inbox"):
        return site.error_page(status, message), status, headers
    return api.as_json({"error": message}), status, headers
