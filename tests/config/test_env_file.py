import json
import os
import subprocess

import pytest

from tests.support.programs import ROOT
from tests.support.site import BIN, PAY
from webhook_inbox.config.env_file import export_variables, read_variables
from webhook_inbox.config.errors import ConfigError
from webhook_inbox.inbox import Inbox


@pytest.fixture(autouse=True)
def _bare_environment(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "environ", {})
    monkeypatch.chdir(tmp_path)


def test_the_environment_wins_over_this_folders_file_and_that_over_the_configurations(tmp_path):
    (tmp_path / "etc").mkdir()
    (tmp_path / ".env").write_bytes(b"\xef\xbb\xbfINBOX_CONFIG=etc/inbox.toml\r\nA=here\r\nB=here\r\n")
    (tmp_path / "etc/.env").write_text("A=beside\nB=beside\nexport C='beside'\n")
    os.environ["A"] = "set"
    assert export_variables().keys() & {*"ABC"} == {"A"}
    assert [os.environ[name] for name in "ABC"] == ["set", "here", "beside"]


def test_an_inbox_in_a_host_reads_its_secrets_and_exports_nothing(tmp_path):
    (tmp_path / "inbox.toml").write_text(PAY)
    (tmp_path / ".env").write_text("PAY_SECRET=from-the-file\nREDIS_URL=redis://cache")
    inbox = Inbox()
    assert inbox.environment.redis_url == "redis://cache"
    assert [key.text for key in inbox.config.sources["pay"].keys] == ["from-the-file"]
    assert not os.environ.keys() & {"PAY_SECRET", "REDIS_URL"}


@pytest.mark.parametrize(
    ("line", "value"),
    [
        ("A='a${B}c'", "a${B}c"),
        ("\n  export A = 'a${B}c'  # it's secret", "a${B}c"),
        ('A="a${B}c"', "abc"),
        ("A=a${B}c'", "abc'"),
        ("A=${NONE:-x}$B", "x$B"),
        ("C='${B}'\nA=${C}", "${B}"),
        ("set -a\n# A='\nA=1", "1"),
    ],
)
def test_only_single_quotes_keep_a_value_as_typed(tmp_path, line, value):
    (tmp_path / ".env").write_text(f"B=b\n{line}")
    assert read_variables()["A"] == value


def test_a_line_that_would_be_skipped_is_named_without_its_value(tmp_path):
    (tmp_path / ".env").write_text('A=1\n\nDATABASE_URL="postgresql://u:hunter2@db/x\n')
    with pytest.raises(ConfigError, match=r"\.env, line 3: check the quotes") as raised:
        read_variables()
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le"])
def test_a_file_that_is_not_utf_8_is_named(tmp_path, encoding):
    (tmp_path / ".env").write_text("A=b", encoding=encoding)
    with pytest.raises(ConfigError, match=r"\.env is not UTF-8"):
        read_variables()


def test_a_virtual_environment_named_env_is_not_read(tmp_path):
    (tmp_path / ".env").mkdir()
    assert read_variables() == os.environ


def test_the_files_can_be_turned_off(tmp_path):
    (tmp_path / ".env").write_text("A=b")
    os.environ["PYTHON_DOTENV_DISABLED"] = "1"
    assert "A" not in read_variables()


@pytest.fixture
def subfolder(tmp_path):
    """In another project, whose files name its own database."""
    (tmp_path / ".env").write_text(f"DATABASE_URL=sqlite:///{tmp_path}/parent.db\nSAME=1\nPARENT=1")
    (tmp_path / ".flaskenv").write_text("FLASK_PARENT=1")
    (folder := tmp_path / "inbox").mkdir()
    return folder


def flask(folder, *arguments, **env):
    done = subprocess.run([BIN / "flask", *arguments], cwd=folder, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("command", [("inbox", "migrate"), ("--app", ROOT / "wsgi.py", "db", "upgrade")])
def test_the_flask_command_does_not_bring_a_parent_folders_database(subfolder, command):
    flask(subfolder, *command)
    assert [*subfolder.parent.rglob("*.db")] == [subfolder / "inbox.db"]


def test_the_flask_command_may_be_asked_for_a_parent_folders_file(subfolder):
    flask(subfolder, "--env-file", "../.env", "inbox", "migrate")
    assert [*subfolder.parent.rglob("*.db")] == [subfolder.parent / "parent.db"]


def test_under_the_flask_command_the_users_code_sees_what_was_exported_and_this_folders_file(subfolder):
    (subfolder / "inbox.toml").write_text('[app]\nflask = "shop:app"')
    (subfolder / "shop.py").write_text(
        "import flask, json, os, pathlib\n"
        "pathlib.Path('seen').write_text(json.dumps(dict(os.environ)))\n"
        "app = flask.Flask('shop')"
    )

    def seen(*names):
        flask(subfolder, "inbox", "migrate", SAME="1")
        return [*map(json.loads((subfolder / "seen").read_text()).get, names)]

    assert seen("SAME", "PARENT", "FLASK_PARENT") == ["1", None, None]
    (subfolder / ".env").write_text("SECRET='a${SAME}'\nSAME=2")
    assert seen("SAME", "SECRET") == ["1", "a${SAME}"]
