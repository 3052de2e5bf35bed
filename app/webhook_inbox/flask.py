"""Serves /webhooks/<source> from a Flask application: `WebhookInbox(app)`."""

import io
from collections.abc import Mapping
from tempfile import SpooledTemporaryFile
from typing import IO, Any

from flask import Blueprint, Flask, Response, current_app, request
from werkzeug.wsgi import get_input_stream

from webhook_inbox.inbox import Inbox
from webhook_inbox.ingest import bodies, wsgi
from webhook_inbox.ingest.receiver import Receiver

__all__ = ["WebhookInbox"]

# All of them, so that a wrong method gets our 405 and not the host's.
_METHODS = ["GET", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"]
_INPUT_KEY = "webhook_inbox.input"


class WebhookInbox:
    """A Flask extension. It adds one route, and reads neither inbox.toml nor the database until a request."""

    def __init__(self, app: Flask | None = None, *, url_prefix: str | None = None) -> None:
        self._url_prefix = url_prefix
        if app is not None:
            self.init_app(app)

    def init_app(self, app: Flask, *, url_prefix: str | None = None) -> None:
        receiver = app.extensions["webhook_inbox"] = Receiver(lambda: Inbox(host=app))
        webhooks = blueprint(receiver, app.response_class)
        # Flask calls these in this order. The host's before_request hooks come after the first, and its
        # after_request hooks after the third.
        webhooks.url_value_preprocessor(_before_host_hooks)
        webhooks.before_request(_rewind)
        webhooks.after_request(_rewind_after_view)
        webhooks.teardown_request(_close_input)
        app.register_blueprint(webhooks, url_prefix=url_prefix or self._url_prefix)


def blueprint(receiver: Receiver, response_class: type[Response] = Response) -> Blueprint:
    """The route alone, for an application that has no hooks of its own."""
    webhooks = Blueprint("webhook_inbox", __name__)

    @webhooks.route("/webhooks/<source>", methods=_METHODS, strict_slashes=False)
    def receive(source: str) -> Response:
        environ = request.environ
        length = wsgi.content_length(environ)
        status, headers, body = receiver.receive(
            source,
            environ["REQUEST_METHOD"],
            environ.get("QUERY_STRING", ""),
            wsgi.headers(environ),
            _RawBody(length),
            length,
        )
        return response_class(body, status=status, headers=headers)

    return webhooks


class _RawBody:
    """The request's bytes, as they were sent. A small body is asked for whole, and a large one in parts."""

    def __init__(self, length: int | None) -> None:
        self._length = length

    def read(self, size: int) -> bytes:
        return request.get_data() if size == self._length else request.stream.read(size)


def _before_host_hooks(_endpoint: str | None, _values: Mapping[str, Any] | None) -> None:
    # Here rather than in `init_app`, since the host may set up Flask-WTF after us.
    if csrf := current_app.extensions.get("csrf"):
        csrf.exempt(current_app.blueprints["webhook_inbox"])
    # A hook that reads `request.form` would use up the bytes that the signature covers.
    environ = request.environ
    environ["wsgi.input"] = environ[_INPUT_KEY] = _RewindableInput(environ["wsgi.input"])


def _rewind() -> None:
    request.environ[_INPUT_KEY].rewind()
    # Without the host's MAX_CONTENT_LENGTH: each source has its own limit.
    request.stream = get_input_stream(request.environ)


def _rewind_after_view(response: Response) -> Response:
    if _INPUT_KEY in request.environ:
        _rewind()
    return response


def _close_input(_error: BaseException | None) -> None:
    if rewindable := request.environ.get(_INPUT_KEY):
        rewindable.close()


class _RewindableInput(io.RawIOBase):
    """Keeps a copy of what is read from the server's stream, so that it can be read again."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream
        self._copy = SpooledTemporaryFile(bodies.SMALL_BYTES)  # noqa: SIM115

    def readinto(self, buffer: Any) -> int:
        if not (data := self._copy.read(len(buffer))):
            data = self._stream.read(len(buffer))
            self._copy.write(data)
        buffer[: len(data)] = data
        return len(data)

    def rewind(self) -> None:
        self._copy.seek(0)

    def close(self) -> None:
        self._copy.close()
        super().close()
