"""`after_commit` handlers with real processes: crashes, hangs, signals and applications."""

import os
import signal

import pytest
from sqlalchemy import make_url

from tests.forwarding.driving import ENV, after_commit, forward, forwards
from tests.support.site import PAY

HOOKS = """
import os, re, threading, time
from pathlib import Path

def note(event):
    with open("calls", "a") as calls:
        print(event.id, os.getpid(), file=calls)

def wait(event):
    note(event)
    while not Path("go").exists():
        time.sleep(0.02)

async def block(event):
    wait(event)

def fail(event):
    event.give_up("ann" + "@example.com")

def kill(event):
    note(event)
    time.sleep(0.5 if event.id == "killer" else 1)
    if event.id == "killer":
        os._exit(1)

def hang(event):
    note(event)
    if not Path("go").exists():
        threading.Event().wait()

async def hang_async(event):
    hang(event)

def freeze(event):
    note(event)
    if not Path("go").exists():
        re.match("(a+)+b", "a" * 100)
"""
QUICK_RETRIES = "[retry]\nfirst_delay = 0.1\nmax_delay = 0.1\nmax_attempts = 1000\n"


def calls(site):
    """Each call's event ID and process ID."""
    path = site.folder / "calls"
    return [tuple(line.split()) for line in path.read_text().splitlines()] if path.exists() else []


def go(site):
    (site.folder / "go").touch()


def end_claims(site):
    """Skips the wait for a dead worker's claims."""
    site.sql("UPDATE webhook_outbox SET due_at = '2000-01-01 00:00:00.000000'")


def test_slow_and_blocking_calls_hold_up_nothing_else(deploy, destination):
    service = destination()
    config = (
        PAY
        + after_commit("wait", "timeout = 600", name="slow")
        + after_commit("block", "timeout = 600", name="blocking")
        + after_commit("fail", name="failing")
        + forward(service.url)
    )
    site = deploy(config=config, hooks=HOOKS, env=ENV).up()
    for number in range(30):
        site.send(f"e{number}", resource_id=f"r{number}")
    site.wait_until(lambda: len(service.delivered()) == 30)
    site.wait_until(lambda: site.logs().count("GiveUp") == 30)
    assert "example.com" not in site.logs()

    go(site)
    site.settle()
    assert len(calls(site)) == 60


@pytest.mark.parametrize(
    ("backend", "whole_group"), [("sqlite", False), ("postgresql", False), ("postgresql", True)]
)
def test_a_worker_that_stops_finishes_its_calls(deploy, whole_group):
    hooks = HOOKS + "\ndef linger(event):\n    wait(event)\n    time.sleep(3)"
    site = deploy(config=PAY + after_commit("linger"), hooks=hooks).up()
    site.send("e1")
    site.wait_until(lambda: calls(site))
    process = site.processes["serve" if site.is_sqlite else "worker"].popen
    (os.killpg if whole_group else os.kill)(process.pid, signal.SIGTERM)
    go(site)
    assert (process.wait(60), forwards(site), len(calls(site))) == (0, {"e1": "delivered"}, 1)


def test_a_call_whose_worker_is_killed_runs_again(deploy):
    site = deploy(config=PAY + after_commit("wait"), hooks=HOOKS).up()
    site.send("e1")
    [(_, process)] = site.wait_until(lambda: calls(site))
    os.kill(int(process), signal.SIGKILL)
    go(site)
    end_claims(site)
    site.settle()
    [listed] = site.cli_json("forwards", "list")
    assert [attempt["result"] for attempt in listed["attempts"]] == ["interrupted", "delivered"]


@pytest.mark.parametrize(("backend", "max_crashes"), [("sqlite", 1), ("postgresql", 3)])
def test_a_call_that_kills_its_process_ends_dead_and_its_neighbours_do_not(deploy, max_crashes):
    config = PAY + after_commit("kill", "timeout = 2") + f"[worker]\nmax_crashes = {max_crashes}"
    site = deploy(config=config, hooks=HOOKS).up()
    site.cli("forwards", "pause", "out")
    for name in ("a", "killer", "b"):
        site.send(name, resource_id=name)
        site.wait_for(name)
    site.cli("forwards", "resume", "out")
    site.settle(120)

    assert forwards(site) == {"a": "delivered", "killer": "dead", "b": "delivered"}
    names = [name for name, _ in calls(site)]
    assert names.count("killer") == max(max_crashes, 2)
    assert names.count("a") > 1


@pytest.mark.parametrize(("backend", "function"), [("sqlite", "hang"), ("postgresql", "hang_async")])
def test_hung_calls_do_not_pile_up_and_their_process_is_replaced(deploy, function):
    config = PAY + after_commit(function, "timeout = 0.2", "concurrency = 1") + QUICK_RETRIES
    site = deploy(config=config, hooks=HOOKS).up()
    site.send("e1")
    site.wait_until(lambda: "calls are hung" in site.logs())
    go(site)
    site.settle()

    assert forwards(site) == {"e1": "delivered"}
    assert len(calls(site)) == len(set(calls(site)))


@pytest.mark.parametrize("backend", ["sqlite"])
def test_a_call_that_never_releases_the_gil_ends_its_process(deploy):
    site = deploy(config=PAY + after_commit("freeze", "timeout = 0.2"), hooks=HOOKS).up()
    site.send("e1")
    site.wait_until(lambda: "restarting" in site.logs(), 120)
    go(site)
    site.settle()
    assert forwards(site) == {"e1": "delivered"}


FLASK = """
import os
from flask import Flask
from flask_sqlalchemy import SQLAlchemy

app = Flask(__name__)
url = os.environ["DATABASE_URL"].replace("postgresql:", "postgresql+psycopg2:")
app.config["SQLALCHEMY_DATABASE_URI"] = url
db = SQLAlchemy(app)

class Effect(db.Model):
    __tablename__ = "effects"
    event_id = db.Column(db.Text, primary_key=True)
    handler = db.Column(db.Text)

def save(event, handler="sync"):
    db.session.add(Effect(event_id=event.id, handler=handler))
    db.session.commit()
    db.session.add(Effect(event_id=event.id, handler="never committed"))
    db.session.flush()

async def save_async(event):
    save(event, "async")
"""
DJANGO = """
from django.db import models

class Effect(models.Model):
    event_id = models.TextField(primary_key=True)
    handler = models.TextField()

    class Meta:
        app_label, db_table = "shop", "effects"

def save(event):
    Effect.objects.create(event_id=event.id, handler="sync")

async def save_async(event):
    await Effect.objects.acreate(event_id=event.id, handler="async")
"""
SAVING = after_commit("save", name="sync") + after_commit("save_async", name="async")


def check_saving(site):
    for name in "ab":
        site.send(name, resource_id=name)
    site.settle()
    assert site.effects() == [("a", "async"), ("a", "sync"), ("b", "async"), ("b", "sync")]


@pytest.mark.parametrize("backend", ["sqlite"])
def test_its_commit_is_no_part_of_another_events_transaction(deploy):
    hooks = (
        FLASK
        + HOOKS
        + """
def save_later(event):
    note(event)
    while not Path("open").exists():
        time.sleep(0.02)
    save(event)
    Path("go").touch()

def stay_open(event, session):
    Path("open").touch()
    wait(event)
    event.give_up()
"""
    )
    inside = (
        '[handlers.inside]\nsource = "pay"\non = "event"\nstates = ["refunded"]\ncall = "hooks:stay_open"'
    )
    config = f'[app]\nflask = "hooks:app"\n{PAY}{after_commit("save_later")}{inside}'
    site = deploy(config=config, hooks=hooks).up()
    site.send("e1")
    site.wait_until(lambda: calls(site))
    site.send("e2", "payment.refunded")
    site.settle()
    assert (site.effects(), site.statuses()["e2"]) == ([("e1", "sync")], "dead")


def test_it_uses_flask_sqlalchemy_as_a_view_does(deploy):
    check_saving(deploy(config=f'[app]\nflask = "hooks:app"\n{PAY}{SAVING}', hooks=FLASK).up())


@pytest.mark.parametrize("backend", ["postgresql"])
def test_it_uses_djangos_orm_and_leaves_no_connection_open(deploy, database):
    site, url = deploy(config=f'[app]\ndjango = "settings"\n{PAY}{SAVING}', hooks=DJANGO), make_url(database)
    settings = {"NAME": url.database, "USER": url.username, "HOST": url.host, "PORT": url.port}
    settings |= {"ENGINE": "django.db.backends.postgresql", "CONN_MAX_AGE": None, "PASSWORD": url.password}
    (site.folder / "settings.py").write_text(f"DATABASES = {{'default': {settings}}}")
    check_saving(site.up())
    inserting = "SELECT 1 FROM pg_stat_activity WHERE starts_with(query, 'INSERT INTO \"effects\"')"
    site.wait_until(lambda: not site.sql(inserting), 10)
