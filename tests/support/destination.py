"""A service on loopback that takes forwards, and answers as the test tells it to."""

import base64
import json
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.waiting import free_port

FORWARD_SECRET = "whsec_" + base64.b64encode(b"the forwarding secret of the tests").decode()


@dataclass
class Request:
    path: str
    headers: dict
    body: bytes
    at: float
    status: int | None = None

    @property
    def json(self):
        return json.loads(self.body)


class _Server(ThreadingHTTPServer):
    request_queue_size = 256


class Destination:
    """`answer(request)` gives a status, or a status, headers and a body. It may take its time."""

    def __init__(self, answer=lambda request: 200, tls=None):
        self.answer = answer
        self.requests = []
        self._server = _Server(("127.0.0.1", free_port()), self._handler())
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.url = f"http{'s' if tls else ''}://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()

    def delivered(self):
        """The event IDs that it has answered with a 200, in order."""
        return [request.json["event_id"] for request in self.requests if request.status == 200]

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    def _handler(destination):
        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers["content-length"]))
                headers = {name.lower(): value for name, value in self.headers.items()}
                request = Request(self.path, headers, body, time.monotonic())
                destination.requests.append(request)
                answer = destination.answer(request)
                request.status, headers, reply = answer if isinstance(answer, tuple) else (answer, {}, b"")
                with suppress(OSError):
                    self.send_response(request.status)
                    for name, value in (headers | {"content-length": len(reply)}).items():
                        self.send_header(name, str(value))
                    self.end_headers()
                    self.wfile.write(reply)

            def log_message(self, *_):
                pass

        return Handler
