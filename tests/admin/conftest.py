import pytest

from tests.admin.shop import CONFIG, HOOKS, Operator


@pytest.fixture
def site(local):
    site = local(config=CONFIG, hooks=HOOKS)
    yield site
    if admin := vars(site.client.application.extensions["admin"]).get("application"):
        admin.extensions["inbox"].database.engine.dispose()


@pytest.fixture
def operator(site):
    return Operator(site)
