"""The commands that start the roles, beside a user's application and in a checkout."""

import json
import signal

import pytest

from tests.support.processes import Process
from tests.support.programs import ROOT
from tests.support.site import PAY

CONFIG = f"""{PAY}
[app]
flask = "app:app"

[handlers.note]
source = "pay"
on = "event"
call = "app:note"
"""
APP = """
import json, os
from flask import Flask
from flask_sqlalchemy import SQLAlchemy

app = Flask("shop")
app.config["SQLALCHEMY_DATABASE_URI"] = "sqlite:///" + os.path.dirname(__file__) + "/inbox.db"
db = SQLAlchemy(app)
LOADED_IN = os.getpid()
with open(__file__ + ".loads", "a") as loads:
    print(json.dumps([os.getcwd(), os.environ.get("DATABASE_URL")]), file=loads)

def note(event, session):
    assert os.getpid() == LOADED_IN
"""


@pytest.fixture
def backend():
    return "sqlite"


@pytest.fixture
def site(deploy, redis):
    site = deploy(config=CONFIG, env={"REDIS_URL": redis.url})
    (site.folder / "app.py").write_text(APP)
    return site


def test_from_another_folder_each_process_loads_the_application_itself_and_alike(site):
    del site.env["DATABASE_URL"]
    (elsewhere := site.folder / "elsewhere").mkdir()
    (elsewhere / "app.py").write_text("raise SystemExit('not the application')")
    command = [site.bin / "webhook-inbox", "serve", "--bind", f"127.0.0.1:{site.port}"]
    options = site.process_options | {"cwd": elsewhere}
    site.processes["serve"] = Process(command, site.folder / "serve.log", **options)
    site.wait_ready()
    assert site.send("e1") == 202
    site.wait_for("e1")
    loads = (site.folder / "app.py.loads").read_text().splitlines()
    assert {tuple(json.loads(line)) for line in loads} == {(str(elsewhere), None)}


@pytest.mark.parametrize("role", ["serve", "web", "relay", "worker", "worker --pool solo", "migrate"])
def test_a_database_other_than_the_applications_stops_a_role_with_one_message(site, role):
    site.env |= {"DATABASE_URL": "sqlite:///other.db", "WEB_CONCURRENCY": "1"}
    process = site.start(*role.split())
    assert process.popen.wait(60) != 0
    assert process.output.count("Error: DATABASE_URL names") == 1
    assert "Traceback" not in process.output


def test_a_worker_without_redis_relays_for_itself_and_stops_cleanly(deploy):
    site = deploy()
    site.cli("migrate")
    site.start("web", "--workers", "1")
    worker = site.start("worker")
    site.wait_ready()
    assert site.send("e1") == 202
    site.wait_for("e1")
    assert worker.stop(signal.SIGTERM) == 0
    assert '"broker":"memory"' in worker.output


def test_a_checkouts_commands_work(deploy, redis):
    site = deploy(env={"REDIS_URL": redis.url})

    def start(line):
        program, *arguments = line.split()
        name, options = str(len(site.processes)), site.process_options | {"cwd": ROOT}
        site.processes[name] = Process([site.bin / program, *arguments], site.folder / name, **options)
        return site.processes[name]

    assert start("flask db upgrade").popen.wait(60) == 0, site.logs()
    roles = [
        start(f"gunicorn wsgi:app --workers 1 --bind 127.0.0.1:{site.port}"),
        start("flask inbox relay"),
        start("celery -A tasks worker --concurrency 1"),
    ]
    site.wait_ready()
    assert site.send("e1") == 202
    site.wait_for("e1")
    site.http.clear()
    assert [role.stop() for role in roles] == [0, 0, 0]
