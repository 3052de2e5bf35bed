"""Which database the inbox uses: DATABASE_URL's, the application's, or a SQLite file beside inbox.toml."""

import os
import re
from pathlib import Path

from sqlalchemy import URL, make_url
from sqlalchemy.exc import ArgumentError

from webhook_inbox.config.environment import Environment
from webhook_inbox.config.errors import ConfigError

_EXAMPLES = "Write postgresql://user:password@host/name or sqlite:///inbox.db"


def choose_database(environment: Environment, applications: URL | None, schema: str | None) -> URL:
    """`applications` is the URL of the application's database, if there is one. Raises ConfigError."""
    if applications:
        url = _usable(applications, "The application's database")
        if environment.database and not _names(environment.database, url):
            given = database_url(environment.database)
            raise ConfigError(
                f"DATABASE_URL names {_shown(given)}, but the application uses {_shown(url)}. A handler has "
                "one effect only if its tables and ours share a database. Unset DATABASE_URL, or correct it."
            )
    elif environment.database:
        url = database_url(environment.database)
    else:
        url = URL.create("sqlite", database=str(environment.config_path.with_name("inbox.db")))
    if schema and url.get_backend_name() == "sqlite":
        raise ConfigError("database.schema: SQLite has no schemas. Remove it, or use PostgreSQL.")
    return url


def database_url(text: str) -> URL:
    try:
        return _usable(make_url(text), "DATABASE_URL")
    except (ArgumentError, ValueError):
        raise ConfigError(f"DATABASE_URL is not a URL. {_EXAMPLES}") from None


def _usable(url: URL, subject: str) -> URL:
    if url.get_backend_name() in ("postgres", "postgresql"):
        if "@" in (url.host or ""):
            # Connecting would fail with a message that quotes the rest of the password.
            raise ConfigError(f"{subject} has an @ in its password. Write it as %40.")
        # SQLAlchemy would pick psycopg 3 for the one name, and doesn't know the other.
        return url.set(drivername="postgresql+psycopg2")
    if url.get_backend_name() == "sqlite" and url.database and not re.match(":memory:|file:", url.database):
        return url.set(database=str(Path(url.database).absolute()))
    raise ConfigError(f"{subject} must name PostgreSQL or a SQLite file. {_EXAMPLES}")


def _names(text: str, url: URL) -> bool:
    given = database_url(text)
    if given.get_backend_name() == url.get_backend_name() == "sqlite":
        # A relative path may start from a folder of the application's, such as Flask's instance folder.
        typed = Path(make_url(text).database or "").parts
        if Path(url.database or "").parts[-len(typed) :] == typed:
            return True
    return _is_same(given, url)


def _is_same(one: URL, other: URL) -> bool:
    if "sqlite" in (one.get_backend_name(), other.get_backend_name()):
        return os.path.realpath(one.database or "") == os.path.realpath(other.database or "")
    return _address(one) == _address(other)


def _address(url: URL) -> tuple[object, ...]:
    host = url.host or url.query.get("host")
    return "localhost" if host in ("127.0.0.1", "::1") else host, url.port or 5432, url.database


def _shown(url: URL) -> str:
    """The URL for a message: without its password, and without its query, which may hold one too."""
    return str(URL.create(url.get_backend_name(), host=url.host, port=url.port, database=url.database))
