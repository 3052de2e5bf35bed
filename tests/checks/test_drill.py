import json
import os

import pytest
from click.testing import CliRunner

from tests.providers.rig import VARIANTS, provider
from tests.support.site import PAY
from webhook_inbox.checks.drill.controls import CONTROLS
from webhook_inbox.cli.main import inbox_commands
from webhook_inbox.providers import source as sources
from webhook_inbox.providers.keys import Key
from webhook_inbox.providers.schemes.secret_keys import Hmac
from webhook_inbox.providers.source import Source
from webhook_inbox.storage.transactions.connection import WorkerConnection
from webhook_inbox.worker.ranking import Ranking

STALE, CHANGED, SWAPPED = (
    "a stale timestamp is stopped",
    "a changed body is refused",
    "a swapped ID gains nothing",
)


@pytest.fixture
def drill(tmp_path, monkeypatch):
    """Runs it in a folder that has nothing but inbox.toml: no secrets, and no database."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("INBOX_CONFIG", str(tmp_path / "inbox.toml"))

    def run(config, source="pay"):
        (tmp_path / "inbox.toml").write_text(config)
        done = CliRunner().invoke(inbox_commands, ["drill", source, "--json"], catch_exceptions=False)
        done.controls = {each["name"]: each for each in json.loads(done.stdout or "{}").get("controls", [])}
        assert os.listdir(tmp_path) == ["inbox.toml"]
        return done

    return run


def having(result, done):
    return {name for name, control in done.controls.items() if control["result"] == result}


@pytest.mark.parametrize("variant", VARIANTS)
def test_every_provider_passes_all_that_its_scheme_allows(drill, variant):
    done = drill(provider(variant).table())
    assert (done.exit_code, having("fail", done)) == (0, set()), done.output
    assert (STALE in having("pass", done)) == provider(variant).source.scheme.signs_time
    assert having("skip", done) & {CHANGED, SWAPPED} == {
        "gitlab": {CHANGED},
        "midtrans": {SWAPPED},
        "xendit": {CHANGED, SWAPPED},
    }.get(variant, set())


def test_it_goes_by_the_sources_own_settings(drill):
    settings = """
tolerance = 20
late = "review"
spec_versions = ["2030-01-01"]
lifecycles.payment = { events = ["payment.*"], ranks = ["open", "closed"] }
"""
    done = drill(PAY.replace("generic", "generic-bound") + settings)
    assert having("pass", done) == set(CONTROLS), done.output
    assert done.controls[STALE]["evidence"].startswith("40 s old: 202 late; ahead: 401 from_the_future")
    assert "401 bad_signature before parsing" in done.controls[SWAPPED]["evidence"]
    assert "even with the same key: 401" in done.controls["another source refuses it"]["evidence"]


def test_settings_that_refuse_genuine_deliveries_fail(drill):
    done = drill(PAY + "max_body_bytes = 10")
    assert done.exit_code == 1
    assert done.controls["a genuine delivery runs"]["evidence"] == "413 too_large; nothing stored"


@pytest.mark.parametrize(
    ("owner", "name", "broken", "caught_by"),
    [
        (Hmac, "verifies", lambda *_: True, CHANGED),
        (Hmac, "verifies", lambda *_: True, "another source refuses it"),
        (Source, "_is_late", lambda *_: False, STALE),
        (Key, "has_expired", lambda *_: False, "only current keys pass"),
        (sources, "_sha256", lambda _: os.urandom(8).hex(), SWAPPED),
        (Ranking, "has_run_first", lambda *_: False, "a state is entered once"),
        (WorkerConnection, "rollback", lambda self: self.driver.commit(), "a failed handler is undone"),
    ],
)
def test_a_broken_control_is_caught(drill, monkeypatch, owner, name, broken, caught_by):
    monkeypatch.setattr(owner, name, broken)
    done = drill(PAY.replace("generic", "generic-hex"))
    assert done.exit_code == 1
    assert caught_by in having("fail", done) and caught_by in done.stderr


def test_a_source_that_cannot_be_drilled_says_why(drill):
    assert "Did you mean 'pay'?" in drill(PAY, "pai").stderr
    done = drill('[providers.own]\nsignature.header = "X-Sig"\n' + PAY.replace("generic", "own"))
    assert done.exit_code == 1 and "needs a `sample`" in done.stderr


def test_it_leaves_the_users_handlers_and_database_alone_and_prints_only_its_report(deploy):
    handler = '[handlers.mine]\nsource = "pay"\non = "event"\ncall = "hooks:mine"'
    site = deploy(config=PAY + handler, hooks='open("imported", "w")')
    lines = site.cli("drill", "pay").stdout.splitlines()

    assert [line.split()[0] for line in lines] == ["RESULT", *["pass"] * len(CONTROLS)]
    assert not (site.folder / "imported").exists()
    with site.engine.connect() as connection:
        assert site.engine.dialect.get_table_names(connection) == ["effects"]
