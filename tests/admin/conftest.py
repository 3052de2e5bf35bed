import pytest

from app.telemetry import tally
from tests.admin.shop import CONFIG, HOOKS, Operator


@pytest.fixture
def site(local):
    # Counts wait in this process's memory, where other tests have left some.
    tally._pending.clear()
    site = local(config=CONFIG, hooks=HOOKS)
    yield site
    if admin := vars(site.client.application.extensions["admin"]).get("application"):
        admin.extensions["inbox"].database.engine.dispose()


@pytest.fixture
def operator(site):
    return Operator(site)
