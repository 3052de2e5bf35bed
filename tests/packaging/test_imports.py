import subprocess
import sys

IMPORT_EVERYTHING = """
import importlib, logging, os, pkgutil, sys
from celery import _state
from django.conf import settings
from gevent import monkey

def state():
    logger = logging.getLogger("webhook_inbox")
    return {
        "environment": dict(os.environ),
        "path": [*sys.path],
        "celery": (_state.default_app, _state._tls.current_app),
        "gevent": [*monkey.saved],
        "logging": ([*logging.root.handlers], logging.root.level, [*logger.handlers], logger.propagate),
        "streams": (sys.stdout, sys.stderr),
    }

# As any Django view, ours needs settings.
settings.configure()
before = state()
import webhook_inbox
names = [each.name for each in pkgutil.walk_packages(webhook_inbox.__path__, "webhook_inbox.")]
# Alembic's scripts only run under Alembic.
for name in (name for name in names if ".migrations." not in name):
    importlib.import_module(name)
    assert state() == before, (name, [key for key, value in state().items() if value != before[key]])
print(*names)
"""


def test_importing_any_module_changes_nothing_in_the_process(tmp_path):
    (tmp_path / ".env").write_text("FROM_THE_FILE=1")
    command = [sys.executable, "-P", "-c", IMPORT_EVERYTHING]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert {"webhook_inbox.__main__", "webhook_inbox.server.gunicorn_conf"} < {*done.stdout.split()}
