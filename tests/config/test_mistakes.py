"""A mistake stops start-up with the key, the cause and the likely fix."""

import pytest

from tests.support.site import PAY
from webhook_inbox.config.errors import ConfigError
from webhook_inbox.config.file import load_config

LIFECYCLE = PAY + '[sources.pay.lifecycles.x]\nevents = ["x.*"]\n'
HANDLER = PAY + '[handlers.h]\nsource = "pay"\ncall = "hooks:h"\n'
PASTED = "whsec_c2VjcmV0cGFzdGVkaGVyZQ"

MISTAKES = {
    "empty file": ("", "sources", "required"),
    "not TOML": (PAY + "tolerance = ", "inbox.toml", "Invalid value"),
    "misspelt table": (PAY.replace("sources", "source"), "unknown key 'source'", "Did you mean 'sources'?"),
    "misspelt key": (PAY + "tolerence = 5", "sources.pay", "'tolerence'", "Did you mean 'tolerance'?"),
    "unknown provider": (PAY.replace("generic", "strpie"), "sources.pay.provider", "Did you mean 'stripe'?"),
    "capitals": (PAY.replace("generic", "GENERIC"), "sources.pay.provider", "Did you mean 'generic'?"),
    "no keys": ('[sources.pay]\nprovider = "generic"', "sources.pay.keys", "required; add it"),
    "keys as a table": (PAY.replace("[{", "{").replace("}]", "}"), "sources.pay.keys", "must be a list"),
    "key with no place": (PAY.replace(', env = "PAY_SECRET"', ""), "sources.pay.keys[0]", 'env = "VARIABLE"'),
    "unset secret": (PAY.replace("PAY_", "UNSET_"), "keys[0].env", "UNSET_SECRET is not set", ".env"),
    "empty secret": (PAY.replace("PAY_", "EMPTY_"), "keys[0].env", "EMPTY_SECRET", "empty"),
    "missing key file": (PAY.replace("env =", "file ="), "keys[0].file", "No such file"),
    "bad variable": (
        PAY.replace("PAY_SECRET", "$PAY_SECRET"),
        "keys[0].env",
        "name of an environment variable",
    ),
    "bad source name": (PAY.replace("pay]", '"my shop"]'), "sources.my shop:", "letters, digits"),
    "shared secret": (PAY + PAY.replace("pay]", "shop]"), "sources.shop.keys", "'pay'", "its own"),
    "duration with a unit": (PAY + 'tolerance = "5m"', "sources.pay.tolerance", "number"),
    "true for a number": (PAY + "tolerance = true", "sources.pay", "tolerance", "number"),
    "bad choice": (PAY + 'late = "hold"', "sources.pay.late", "'reject' or 'review'"),
    "state twice": (LIFECYCLE + 'ranks = ["a", ["A"]]', "sources.pay.lifecycles.x", "once", "'a'"),
    "number for a state": (LIFECYCLE + 'ranks = ["a", 2]', "lifecycles.x.ranks:", "in quotes"),
    "empty tier": (LIFECYCLE + "ranks = [[]]", "lifecycles.x.ranks:", "list of states"),
    "bad path": (LIFECYCLE + 'ranks = ["a"]\nstate = "$.status"', "lifecycles.x.state", "JMESPath"),
    "alias to nowhere": (LIFECYCLE + 'ranks = ["paid"]\naliases.ok = "payd"', "'payd'", "mean 'paid'?"),
    "handler with no trigger": (HANDLER, "handlers.h.on", "required"),
    "unknown function": (HANDLER + 'on = "event"\nwhen = "has(a)"', "handlers.h.when", "no function has()"),
    "unknown source": (HANDLER.replace('"pay"', '"pya"') + 'on = "event"', "handlers.h.source", "'pay'?"),
    "unknown state": (HANDLER + 'on = "first"\nstates = ["payd"]', "handlers.h.states", "mean 'paid'?"),
    "retry out of range": (PAY + "[retry]\nmax_attempts = 0", "retry.max_attempts", "greater than or equal"),
}


@pytest.fixture
def complaint(tmp_path, monkeypatch):
    monkeypatch.setenv("PAY_SECRET", "a-secret")
    monkeypatch.setenv("EMPTY_SECRET", " ")

    def complain(text):
        (tmp_path / "inbox.toml").write_text(text)
        with pytest.raises(ConfigError) as raised:
            load_config(tmp_path / "inbox.toml")
        return str(raised.value)

    return complain


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_mistake_is_explained(complaint, mistake):
    text, *parts = MISTAKES[mistake]
    message = complaint(text)
    assert [part for part in parts if part not in message] == [], message


def test_all_mistakes_are_listed_at_once(complaint):
    assert len(complaint(PAY + 'tolerance = 0\nlate = "x"\n[retry]\nfirst_delay = -1').splitlines()) == 4


@pytest.mark.parametrize("secret", [PASTED, PASTED + "==", "ABCDEF0123456789ABCDEF0123456789"])
@pytest.mark.parametrize("key", ["env", "secret"])
def test_a_secret_pasted_into_the_file_is_not_echoed(complaint, key, secret):
    message = complaint(PAY.replace('env = "PAY_SECRET"', f'{key} = "{secret}"'))
    assert ("sources.pay.keys[0]" in message, secret in message) == (True, False)


@pytest.mark.parametrize("backend", ["postgresql"])
@pytest.mark.parametrize("role", ["serve", "web", "relay", "worker"])
def test_every_role_stops_at_a_mistake(deploy, role):
    process = deploy(config=PAY + "tolerence = 5").start(role)
    assert process.popen.wait(90) != 0
    assert "Did you mean 'tolerance'?" in process.output
    assert "Traceback" not in process.output
