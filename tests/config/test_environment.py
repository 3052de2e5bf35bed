import os

import pytest

from webhook_inbox.config.database import database_url
from webhook_inbox.config.environment import Environment
from webhook_inbox.config.errors import ConfigError
from webhook_inbox.inbox import Inbox


@pytest.fixture(autouse=True)
def _bare_environment(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "environ", {})
    monkeypatch.chdir(tmp_path)


def test_the_default_database_is_beside_the_configuration_whatever_the_folder_is_called(tmp_path):
    folder = tmp_path / "50% of a b?c#é"
    folder.mkdir()
    os.environ["INBOX_CONFIG"] = str(folder / "inbox.toml")
    database = Inbox().database
    database.connect().close()
    database.engine.dispose()
    assert (folder / "inbox.db").exists()


@pytest.mark.parametrize("scheme", ["postgres", "postgresql", "postgresql+psycopg"])
def test_any_name_for_postgresql_gets_the_installed_driver(scheme):
    assert database_url(f"{scheme}://u:p@db/inbox").drivername == "postgresql+psycopg2"


@pytest.mark.parametrize(
    "url",
    [
        "hunter2",
        "mysql://u:hunter2@db/x",
        "sqlite://",
        "postgresql://u:a@hunter2@db/x",
        "postgresql://u:hunter2",
    ],
)
def test_a_bad_database_url_is_refused_without_being_quoted(url):
    with pytest.raises(ConfigError, match="DATABASE_URL") as raised:
        database_url(url)
    assert "hunter2" not in str(raised.value)


def test_redis_url_must_name_redis():
    os.environ["REDIS_URL"] = "localhost:6379"
    with pytest.raises(ConfigError, match=r"REDIS_URL .* redis://host"):
        Environment.read()


@pytest.mark.parametrize(("given", "used"), [("", "required"), ("?ssl_cert_reqs=none", "none")])
def test_redis_over_tls_checks_the_certificate_unless_told_not_to(given, used):
    os.environ["REDIS_URL"] = f"rediss://cache/0{given}"
    assert Environment.read().redis_url == f"rediss://cache/0?ssl_cert_reqs={used}"
