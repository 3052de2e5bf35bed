"""The user's own Celery and ours share an environment and a process, and nothing else."""

import json
from contextlib import closing

import pytest
from redis import Redis

from tests.support.processes import Process
from tests.support.programs import ROOT
from tests.support.site import PAY
from tests.support.waiting import free_port

NOTIFY = """
[handlers.notify]
source = "pay"
on = "event"
call = "hooks:notify"
"""
LATER = """
[handlers.later]
source = "pay"
on = "event"
call = "hooks:later"
after_commit = true
"""
HOOKS = """
import pathlib, threading
from celery import shared_task, signals

@shared_task(ignore_result=True)
def mail(where):
    pathlib.Path("ran-in-our-worker").touch()

def notify(event, session):
    {first}
    mail.delay("handler")
    thread = threading.Thread(target=mail.delay, args=["thread"])
    thread.start()
    thread.join()

def later(event):
    mail.delay("later")

@signals.worker_ready.connect
def warm_up(sender, **_):
    sender.app.send_task(mail.name, ["signal"])

def fail(**_):
    raise RuntimeError("this receiver is for the user's own worker")

for signal in (signals.setup_logging, signals.worker_init, signals.worker_process_init, signals.task_prerun):
    signal.connect(fail)
"""
FLASK = """
import celery, flask, os

def create_app():
    app = flask.Flask("shop")
    app.extensions["celery"] = celery.Celery("shop", broker=os.environ["THEIR_BROKER"])
    app.extensions["celery"].set_default()
    return app
"""
DJANGO = {
    "proj/__init__.py": "from .celery import app",
    "proj/settings.py": """
import os
DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": "inbox.db"}}
CELERY_BROKER_URL = os.environ["THEIR_BROKER"]
""",
    "proj/celery.py": """
import celery, os
os.environ.setdefault("DJANGO_SETTINGS_MODULE", "proj.settings")
app = celery.Celery("proj")
app.config_from_object("django.conf:settings", namespace="CELERY")
app.autodiscover_tasks()
""",
}
PLAIN = "import celery, os\napp = celery.Celery('late', broker=os.environ['THEIR_BROKER'])"
# What inbox.toml gains, the user's files, and the handler's first line.
PROJECTS = {
    "flask": ('[app]\nflask = "shop:create_app"', {"shop.py": FLASK}, "pass"),
    "django": ('[app]\ndjango = "proj.settings"', DJANGO, "pass"),
    "imported late": ("", {"late.py": PLAIN}, "import late"),
    "variables only": ("", {".env": "CELERY_BROKER_URL=${THEIR_BROKER}"}, "pass"),
}


def their_tasks(url):
    with closing(Redis.from_url(url)) as broker:
        return [json.loads(message)["headers"]["argsrepr"] for message in broker.lrange("celery", 0, -1)]


def database(redis, number):
    return f"redis://127.0.0.1:{redis.port}/{number}"


@pytest.mark.parametrize("backend", ["sqlite"])
@pytest.mark.parametrize("pool", ["solo", "prefork"])
@pytest.mark.parametrize("project", PROJECTS)
def test_a_handlers_tasks_go_to_the_users_broker(deploy, redis, project, pool):
    table, files, first = PROJECTS[project]
    env = {"THEIR_BROKER": database(redis, 5)} | ({"REDIS_URL": redis.url} if pool == "prefork" else {})
    site = deploy(config=PAY + NOTIFY + LATER + table, hooks=HOOKS.format(first=first), env=env)
    for name, text in files.items():
        (site.folder / name).parent.mkdir(exist_ok=True)
        (site.folder / name).write_text(text)
    site.cli("migrate")
    site.start("web", "--workers", "1")
    site.start("worker", "--concurrency", "1")
    if pool == "prefork":
        site.start("relay")
    site.wait_ready()
    assert site.send("e1") == 202
    site.settle()
    assert their_tasks(env["THEIR_BROKER"]) == ["('later',)", "('thread',)", "('handler',)"]
    assert not (site.folder / "ran-in-our-worker").exists()


@pytest.mark.parametrize("backend", ["sqlite"])
@pytest.mark.parametrize("command", ["serve", "celery"])
def test_the_users_celery_variables_do_not_reach_ours(deploy, redis, command):
    hooks = "import os\ndef notify(event, session): open(__file__ + '.seen', 'w').write(str(os.environ))"
    site = deploy(config=PAY + NOTIFY, hooks=hooks, env={"REDIS_URL": redis.url})
    exported = {
        "CELERY_BROKER_URL": database(redis, 1),
        "CELERY_BROKER_READ_URL": database(redis, 2),
        "CELERY_WORKER_QUEUES": "theirs",
        "DJANGO_SETTINGS_MODULE": "not.here",
        "APP": "not_here",
    }
    shared = {
        "CELERY_BROKER_WRITE_URL": database(redis, 3),
        "CELERY_RESULT_BACKEND": "django-db",
        "CELERY_CONFIG_MODULE": "not_here",
        "CELERY_WORKER_POOL": "threads",
    }
    site.env |= exported
    (site.folder / ".env").write_text("".join(f"{name}={value}\n" for name, value in shared.items()))
    (site.folder / "celeryconfig.py").write_text("raise SystemExit('not for the inbox')")
    if command == "serve":
        site.start("serve")
    else:
        site.cli("migrate")
        site.start("web", "--workers", "1")
        site.start("relay")
        celery = [site.bin / "celery", "--workdir", ROOT, "-A", "tasks", "worker", "--concurrency", "1"]
        site.processes["worker"] = Process(celery, site.folder / "worker.log", **site.process_options)
    site.wait_ready()
    assert site.send("e1") == 202
    site.wait_for("e1")
    seen = (site.folder / "hooks.py.seen").read_text()
    assert [pair for pair in (exported | shared).items() if "{!r}: {!r}".format(*pair) not in seen] == []


@pytest.mark.parametrize("backend", ["sqlite"])
def test_check_asks_our_broker_and_not_the_users(local, redis):
    ours = f"redis://127.0.0.1:{free_port()}/0"
    site = local(env={"REDIS_URL": ours, "CELERY_BROKER_URL": redis.url})
    assert "Is Redis running" in site.cli("check", "--json", check=False).stdout
