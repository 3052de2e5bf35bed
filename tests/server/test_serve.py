"""`flask inbox serve`, from an empty folder to the last process gone."""

import signal
import socket
import stat
from contextlib import closing, suppress

import psutil
import pytest
import urllib3
from dotenv import dotenv_values

from tests.server.newcomer import Newcomer
from tests.support.site import BIN, PAY
from tests.support.waiting import is_listening, wait_until

FLASK = (BIN / "flask", "inbox")
SLOW = """
[handlers.slow]
source = "pay"
on = "event"
call = "hooks:slow"
"""
HOOKS = """
import pathlib, time
from sqlalchemy import text

def slow(event, session):
    pathlib.Path("started").touch()
    while not pathlib.Path("go-on").exists():
        time.sleep(0.02)
    session.execute(text("INSERT INTO effects VALUES (:id, 'slow', '')"), {"id": event.id})
"""


@pytest.fixture
def newcomer(tmp_path):
    with closing(Newcomer(tmp_path)) as newcomer:
        yield newcomer


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def assert_all_end(family):
    try:
        wait_until(lambda: not any(map(is_alive, family)), message=lambda: list(filter(is_alive, family)))
    finally:
        for process in filter(is_alive, family):
            process.kill()


def test_from_an_empty_folder_to_a_paid_order_and_a_clean_stop(newcomer):
    serving = newcomer.serve(*FLASK)
    newcomer.follow(serving)

    secrets = dotenv_values(newcomer.folder / ".env")
    assert {name: len(value) for name, value in secrets.items()} == {
        "DEMO_SECRET": 43,
        "INBOX_ADMIN_TOKEN": 43,
    }
    for private in (".env", "inbox.db", "inbox.db-wal"):
        assert stat.S_IMODE((newcomer.folder / private).stat().st_mode) == 0o600
    login = {"Authorization": f"Bearer {secrets['INBOX_ADMIN_TOKEN']}"}
    with urllib3.PoolManager() as http:
        assert http.request("GET", f"http://127.0.0.1:{newcomer.port}/metrics", headers=login).status == 200

    family = serving.family()
    assert serving.stop(signal.SIGINT) == 0
    assert list(filter(is_alive, family)) == []
    public = serving.output + (newcomer.folder / "inbox.toml").read_text()
    assert [text for text in (*secrets.values(), "Traceback") if text in public] == []

    # A second start keeps the secrets, and a SIGKILL leaves no orphans.
    serving = newcomer.serve(*FLASK)
    newcomer.follow(serving)
    assert dotenv_values(newcomer.folder / ".env") == secrets
    family = serving.family()
    serving.stop(signal.SIGKILL)
    assert_all_end(family)
    # A process counts as ended a moment before its last thread lets go of its sockets.
    wait_until(lambda: not is_listening(newcomer.port))


def test_the_users_own_files_are_left_alone(newcomer):
    (newcomer.folder / ".env").write_text("DEMO_SECRET=my-own\nOTHER=kept")
    for name in ("app", "tasks", "wsgi", "gunicorn.conf", "celeryconfig", "secrets", "queue", "flask"):
        (newcomer.folder / f"{name}.py").write_text("raise SystemExit('not the inbox')")
    newcomer.follow(newcomer.serve(BIN / "webhook-inbox"))
    secrets = dotenv_values(newcomer.folder / ".env")
    assert secrets.pop("INBOX_ADMIN_TOKEN")
    assert secrets == {"DEMO_SECRET": "my-own", "OTHER": "kept"}


def test_a_port_in_use_is_named(newcomer):
    with socket.create_server(("127.0.0.1", newcomer.port)):
        process = newcomer.start(*FLASK)
        assert process.popen.wait(90) == 1
    assert f"can't listen at 127.0.0.1:{newcomer.port}" in process.output


def test_ctrl_c_lets_a_running_handler_finish(deploy):
    site = deploy(config=PAY + SLOW, hooks=HOOKS)
    serving = site.start("serve")
    site.wait_ready()
    assert site.send("e1") == 202
    site.wait_until((site.folder / "started").exists)
    site.http.clear()
    serving.popen.send_signal(signal.SIGINT)
    site.wait_until(lambda: not is_listening(site.port))
    (site.folder / "go-on").touch()
    assert serving.popen.wait(90) == 0
    assert (site.statuses(), site.effects()) == ({"e1": "processed"}, [("e1", "slow")])


@pytest.mark.parametrize("backend", ["sqlite"])
def test_a_second_ctrl_c_does_not_wait(deploy):
    site = deploy(config=PAY + SLOW + "timeout = 600", hooks=HOOKS).up()
    assert site.send("e1") == 202
    site.wait_until((site.folder / "started").exists)
    serving = site.processes["serve"]
    family = serving.family()
    serving.popen.send_signal(signal.SIGINT)
    site.wait_until(lambda: "Ctrl-C again" in serving.output)
    assert serving.stop(signal.SIGINT) == 0
    assert_all_end(family)
    assert (site.statuses(), site.effects()) == ({"e1": "received"}, [])


@pytest.mark.parametrize("backend", ["sqlite"])
def test_roles_that_die_are_started_again(deploy):
    site = deploy().up()
    site.wait_until(lambda: "is listening" in site.logs())
    _, *roles = site.processes["serve"].family()
    for process in roles:
        process.kill()
    assert_all_end(roles)
    site.wait_ready()
    assert site.send("e1") == 202
    assert site.wait_for("e1").outcome == "applied"


@pytest.mark.parametrize("backend", ["sqlite"])
def test_gunicorn_takes_a_changed_secret_from_the_env_file_when_it_reloads(deploy):
    site = deploy()
    secret = site.env.pop("PAY_SECRET")
    (site.folder / ".env").write_text("PAY_SECRET=the-old-one\nWEB_CONCURRENCY=1")
    site.cli("migrate")
    web = site.start("web")
    site.wait_ready()
    assert (site.send("e1"), len(web.family())) == (401, 2)
    (site.folder / ".env").write_text(f"PAY_SECRET={secret}\nWEB_CONCURRENCY=1")
    web.popen.send_signal(signal.SIGHUP)
    site.wait_until(lambda: site.http.clear() or site.send("e1") == 202)
