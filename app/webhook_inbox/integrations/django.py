"""A Django project."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import django
from django.apps import apps
from django.db import close_old_connections, connections
from sqlalchemy import URL

from webhook_inbox.integrations.application import Application

# Django's own keys among a database's OPTIONS. The rest are libpq's.
_NOT_LIBPQ = ("assume_role", "isolation_level", "pool", "prepare_threshold", "server_side_binding")


class DjangoApplication(Application):
    def __init__(self, settings_module: str) -> None:
        # As in manage.py, the variable wins: it is how a deployment chooses its production settings.
        os.environ.setdefault("DJANGO_SETTINGS_MODULE", settings_module)
        if not apps.ready:
            django.setup()
        default = connections["default"]
        self.database_url = _url(default.vendor, default.settings_dict)

    @contextmanager
    def context(self) -> Iterator[None]:
        # As Django does around a request.
        close_old_connections()
        try:
            yield
        finally:
            close_old_connections()


def _url(vendor: str, settings: dict[str, Any]) -> URL:
    if vendor != "postgresql":
        return URL.create(vendor, database=str(settings["NAME"]))
    host, options = settings["HOST"], settings["OPTIONS"]
    query = {
        key: str(value) for key, value in options.items() if key not in _NOT_LIBPQ and not callable(value)
    }
    is_socket = host.startswith("/")
    return URL.create(
        vendor,
        settings["USER"] or None,
        settings["PASSWORD"] or None,
        None if is_socket else host or None,
        int(settings["PORT"]) if settings["PORT"] else None,
        settings["NAME"] or None,
        query | ({"host": host} if is_socket else {}),
    )
