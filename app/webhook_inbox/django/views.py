from typing import Any

from django.conf import settings
from django.db.transaction import non_atomic_requests
from django.http import HttpRequest, HttpResponse
from django.views.decorators.csrf import csrf_exempt

from webhook_inbox.ingest import wsgi
from webhook_inbox.ingest.receiver import Receiver

receiver = Receiver()


def _exempt(view: Any) -> Any:
    """A delivery is authenticated by its signature, and committed on a connection of ours."""
    for alias in settings.DATABASES:
        view = non_atomic_requests(alias)(view)
    # What `login_not_required` sets, which Django 4.2 lacks.
    view.login_required = False
    return csrf_exempt(view)


@_exempt
def receive(request: HttpRequest, source: str, **_captured: object) -> HttpResponse:
    """`_captured` is whatever the host's own part of the URL holds."""
    meta = request.META
    length = wsgi.content_length(meta)
    # Django takes a chunked WSGI body for an empty one. Unlike `request.body`, neither stream is subject
    # to DATA_UPLOAD_MAX_MEMORY_SIZE: each source has its own limit.
    stream = meta["wsgi.input"] if length is None and meta.get("wsgi.input_terminated") else request
    status, headers, body = receiver.receive(
        source, request.method, meta.get("QUERY_STRING", ""), wsgi.headers(meta), stream, length
    )
    return HttpResponse(body, status=status, headers=headers)
