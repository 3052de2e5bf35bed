import pytest

from webhook_inbox.config.file import load_config


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Reads the text as an inbox.toml, with these variables set."""

    def load(text, env):
        for name, value in env.items():
            monkeypatch.setenv(name, value)
        (tmp_path / "inbox.toml").write_text(text)
        return load_config(tmp_path / "inbox.toml")

    return load
