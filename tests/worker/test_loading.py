"""A handler that could never run stops start-up."""

import pytest

from tests.support.site import PAY
from tests.worker.scripted import handler
from webhook_inbox.config.errors import ConfigError
from webhook_inbox.worker.handlers import load_handlers

pytestmark = pytest.mark.parametrize("backend", ["sqlite"])


@pytest.mark.parametrize(
    ("call", "module", "cause"),
    [
        ("nowhere:act", "", "No module named 'nowhere'.*beside inbox.toml"),
        ("hooks:act", "", "has no attribute 'act'.*hooks.py"),
        ("hooks:act", "import left_out", "No module named 'left_out'"),
        ("hooks:act", "def act(:", "SyntaxError"),
        ("hooks:act", "raise SystemExit(3)", "SystemExit"),
        ("hooks:act", "act = 3", r"takes \(event, session\)"),
        ("hooks:act", "def act(event): pass", r"takes \(event, session\)"),
        ("hooks:act", "def act(event, session): yield", "not a generator"),
    ],
)
def test_the_key_and_the_cause_are_named(local, call, module, cause):
    site = local(config=PAY + handler(call=call), hooks=module)
    with pytest.raises(ConfigError, match=f"handlers.act.call: .*{cause}"):
        load_handlers(site.inbox.config)


@pytest.mark.parametrize("role", ["serve", "worker"])
def test_the_roles_that_run_handlers_exit(deploy, role):
    process = deploy(config=PAY + handler(), hooks="import left_out").start(role)
    assert process.popen.wait(90) != 0
    assert "No module named 'left_out'" in process.output
    assert "Traceback" not in process.output
