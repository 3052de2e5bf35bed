"""Django keeps a database connection per thread, and each `after_commit` call has a new thread."""

import inspect
from collections.abc import Callable
from typing import Any

from asgiref.sync import ThreadSensitiveContext, sync_to_async
from django.db import connections


def closing_connections(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Wraps a handler so that each call closes its connections, whatever CONN_MAX_AGE is."""

    def call(event: Any) -> Any:
        try:
            return function(event)
        finally:
            connections.close_all()

    async def call_async(event: Any) -> Any:
        # As around an ASGI request. Otherwise the async ORM calls of all handlers would share one thread.
        async with ThreadSensitiveContext():
            try:
                return await function(event)
            finally:
                await sync_to_async(connections.close_all)()

    return call_async if inspect.iscoroutinefunction(function) else call
