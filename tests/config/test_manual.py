"""The manual's examples work, and its tables match the code."""

import re
import subprocess
import tomllib

import pytest

from tests.support.programs import ROOT
from tests.support.sender import SECRET
from tests.support.site import PAY
from webhook_inbox.config.file import Settings, load_config
from webhook_inbox.config.handlers import HandlerSettings
from webhook_inbox.config.retention import Retention
from webhook_inbox.config.starter import write_starter
from webhook_inbox.config.tuning import Retry, Worker
from webhook_inbox.providers.settings import KeySettings, SourceSettings
from webhook_inbox.ranks.lifecycle import Lifecycle

EXAMPLES = {
    f"{page.name}-{number}": block
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
    for number, block in enumerate(re.findall(r"```toml\n(.*?)```", page.read_text(), re.S), 1)
}
REFERENCE = (ROOT / "docs/configuration.md").read_text()


@pytest.mark.parametrize("name", EXAMPLES)
def test_an_example_loads(name, tmp_path):
    example = tomllib.loads(EXAMPLES[name])
    sources = example.get("sources", {})
    handlers = map(HandlerSettings.model_validate, example.get("handlers", {}).values())
    named = {*sources, *(source for handler in handlers for source in handler.sources)} or {"pay"}
    # An example may leave out the source that it is about.
    missing = [source for source in named if "provider" not in sources.get(source, {})]
    path = tmp_path / "inbox.toml"
    path.write_text("".join(PAY.replace("pay]", f"{source}]") for source in missing) + EXAMPLES[name])
    assert set(load_config(path, secrets=False).sources) == named


@pytest.mark.parametrize("table", [SourceSettings, KeySettings, Lifecycle, Retry, Worker, Retention])
def test_every_key_is_listed_with_its_default(table):
    for key, field in table.model_fields.items():
        assert f"`{key}`" in REFERENCE
        if isinstance(field.default, str | int | float):
            written = re.search(rf"^\| `{key}` \| `(.*?)` \|", REFERENCE, re.M)[1]
            assert tomllib.loads(f"{key} = {written}") == {key: field.default}


def test_every_table_is_listed():
    missing = [
        name for name in Settings.model_fields if not re.search(rf"(## |`\[+){name}\b", REFERENCE, re.I)
    ]
    assert missing == []


def test_the_starter_loads_with_its_handler_uncommented(tmp_path, monkeypatch):
    for name in ("DEMO_SECRET", "INBOX_ADMIN_TOKEN"):
        monkeypatch.setenv(name, "set")
    write_starter(path := tmp_path / "inbox.toml")
    head, _, handler = path.read_text().partition("# [handlers")
    path.write_text(f"{head}[handlers{handler.replace('# ', '')}")
    assert list(load_config(path).settings.handlers) == ["fulfil"]


@pytest.mark.parametrize("backend", ["sqlite"])
def test_the_shell_example_signs_a_delivery(deploy):
    site = deploy(config=PAY.replace("pay]", "demo]"))
    site.cli("migrate")
    site.start("web", "--workers", "1")
    site.wait_ready()
    script = re.search(r"```sh\n(.*?)```", (ROOT / "docs/contract.md").read_text(), re.S)[1]
    script = f"DEMO_SECRET={SECRET}\n" + script.replace("http://127.0.0.1:8000", site.url)
    assert subprocess.run(["sh", "-c", script], capture_output=True).stdout == b'{"status":"accepted"}'
