"""`local(...)` gives an inbox in this process, and `deploy(...)` one of real processes.

Both take `config`, `hooks` and `env`, and run the test on SQLite and on PostgreSQL. Mark a test
`@pytest.mark.parametrize("backend", ["postgresql"])` for one alone.
"""

import json
import logging
import signal
from contextlib import ExitStack, closing

import pytest
from hypothesis import HealthCheck, settings

from tests.support.destination import Destination
from tests.support.local import Local
from tests.support.servers import Postgres, Redis
from tests.support.site import Deployment

pytest_plugins = ["tests.support.installing"]

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

# A shell's background job ignores Ctrl-C, and the programs that the tests start would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def postgres():
    with closing(Postgres(max_connections=200)) as server:
        yield server


@pytest.fixture
def redis():
    with closing(Redis()) as server:
        yield server


@pytest.fixture(params=["sqlite", "postgresql"])
def backend(request):
    return request.param


@pytest.fixture
def database(backend, request):
    """A new database's URL; None for a SQLite file in the site's folder."""
    return request.getfixturevalue("postgres").create_database() if backend == "postgresql" else None


@pytest.fixture
def local(tmp_path, database, monkeypatch):
    with ExitStack() as stack:
        yield lambda **options: stack.enter_context(
            closing(Local(monkeypatch, tmp_path, database, **options))
        )


@pytest.fixture
def deploy(tmp_path, database, request):
    """Embedded mode on SQLite; the production roles on PostgreSQL and Redis. Nothing runs until `.up()`."""
    redis_url = database and request.getfixturevalue("redis").url
    with ExitStack() as stack:
        yield lambda **options: stack.enter_context(
            closing(Deployment(tmp_path, database, redis_url, **options))
        )


@pytest.fixture
def logged(caplog):
    """`logged()` gives the lines that this process has logged so far, as dicts."""
    caplog.set_level(logging.INFO, "webhook_inbox")
    return lambda: [json.loads(each.getMessage()) for each in caplog.records if each.name == "webhook_inbox"]


@pytest.fixture
def destination():
    with ExitStack() as stack:
        yield lambda *arguments, **options: stack.enter_context(closing(Destination(*arguments, **options)))
