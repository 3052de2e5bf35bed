"""Imports the user's code: the application that [app] names, and handlers."""

import pkgutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from webhook_inbox.config.application import AppSettings
from webhook_inbox.config.errors import ConfigError
from webhook_inbox.integrations.application import Application

if TYPE_CHECKING:
    from flask import Flask


def load_application(settings: AppSettings | None, folder: Path, host: "Flask | None" = None) -> Application:
    """Loads it once in a process. `host` is the Flask application we are mounted in. Raises ConfigError."""
    return _load(settings, folder, host)


@cache
def _load(settings: AppSettings | None, folder: Path, host: "Flask | None") -> Application:
    if settings and settings.flask:
        from webhook_inbox.integrations.flask import FlaskApplication

        with _importing("app.flask", settings.flask, folder):
            return FlaskApplication(host or pkgutil.resolve_name(settings.flask))
    if settings and settings.django:
        with _importing("app.django", settings.django, folder):
            from webhook_inbox.integrations.django import DjangoApplication

            return DjangoApplication(settings.django)
    return Application()


def load_object(key: str, path: str, folder: Path) -> Any:
    """`key` is where inbox.toml has the path. Raises ConfigError."""
    with _importing(key, path, folder):
        return pkgutil.resolve_name(path)


@contextmanager
def _importing(key: str, path: str, folder: Path) -> Iterator[None]:
    # Last on the path, so that a module beside inbox.toml can't displace one that we import.
    if str(folder) not in sys.path:
        sys.path.append(str(folder))
    try:
        yield
    except ConfigError as error:
        raise ConfigError(f"{key}: {error}") from None
    except (Exception, SystemExit) as error:
        package = path.partition(":")[0].partition(".")[0]
        found = getattr(sys.modules.get(package), "__file__", None)
        hint = f"{package!r} is {found}." if found else "Put the module beside inbox.toml, or install it."
        if type(error).__module__.startswith("django.") and not key.startswith("app."):
            hint = 'Name your settings in inbox.toml: [app] django = "mysite.settings".'
        raise ConfigError(f"{key}: can't load {path}: {type(error).__name__}: {error}. {hint}") from error
