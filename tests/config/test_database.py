from pathlib import Path

import pytest
from sqlalchemy import make_url

from webhook_inbox.config.database import choose_database
from webhook_inbox.config.environment import Environment
from webhook_inbox.config.errors import ConfigError

APPLICATIONS = make_url("sqlite:////srv/site/instance/site.db")


def choose(variable):
    return choose_database(Environment(Path("inbox.toml"), variable), APPLICATIONS, None)


@pytest.mark.parametrize("path", ["site.db", "./site.db", "instance/site.db", "/srv/site/instance/site.db"])
def test_a_relative_sqlite_path_may_start_from_the_applications_folder(path):
    assert choose(f"sqlite:///{path}") == APPLICATIONS


@pytest.mark.parametrize("path", ["other.db", "te.db", "data/site.db", "/site.db", "/instance/site.db"])
def test_any_other_path_is_refused(path):
    with pytest.raises(ConfigError, match="but the application uses"):
        choose(f"sqlite:///{path}")
