"""Work that Flask would repeat for every delivery, done once."""

from collections.abc import Iterable
from functools import cache
from typing import Any
from wsgiref.types import StartResponse, WSGIEnvironment

from flask import Flask, Request, Response
from werkzeug.routing import MapAdapter

from webhook_inbox.providers.delivery import Reply

_MOST_PATHS = 2000
_LONGEST_PATH = 80


class FixedResponse(Response):
    """Many requests share one, so nothing may change it."""

    def __init__(self, reply: Reply) -> None:
        super().__init__(reply.body, reply.status, content_type=reply.content_type)
        self._line, self._headers, self._body = self.status, self.headers.to_wsgi_list(), reply.body

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        start_response(self._line, [*self._headers])
        return [self._body]


class RememberingFlask(Flask):
    """Routes each webhook's path once. No route depends on the host."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._adapters: dict[str, MapAdapter] = {}

    def create_url_adapter(self, request: Request | None) -> MapAdapter | None:
        if request is None:
            return super().create_url_adapter(request)
        path = request.path
        if request.method != "POST" or not path.startswith("/webhooks/") or len(path) > _LONGEST_PATH:
            return super().create_url_adapter(request)
        if path not in self._adapters:
            if len(self._adapters) == _MOST_PATHS:
                self._adapters.clear()
            self._adapters[path] = adapter = self.url_map.bind("", path_info=path, default_method="POST")
            adapter.match = cache(adapter.match)  # type: ignore[method-assign]
        return self._adapters[path]
