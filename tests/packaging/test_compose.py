"""docker-compose.yml, as Compose reads it, and its commands run here with no container around them."""

import json
import os
import re
import shutil
import subprocess

import pytest
from sqlalchemy import make_url

from tests.support.processes import Process
from tests.support.programs import ROOT, program
from tests.support.sender import SECRET
from tests.support.waiting import free_port

ROLES = ("web", "relay", "worker")
DOCKERFILE = (ROOT / "Dockerfile").read_text()
PASSWORD = "p@ss/word:%"


def compose_config(folder, dotenv):
    shutil.copy(ROOT / "docker-compose.yml", folder)
    (folder / ".env").write_text(dotenv)
    command = [program("docker-compose", "docker-compose"), "config", "--format", "json"]
    return subprocess.run(command, cwd=folder, env={"HOME": folder}, capture_output=True, text=True)


@pytest.fixture(scope="module")
def services(tmp_path_factory):
    done = compose_config(
        tmp_path_factory.mktemp("compose"), f"POSTGRES_PASSWORD={PASSWORD}\nPAY_SECRET={SECRET}"
    )
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)["services"]


def test_there_is_no_default_password(tmp_path):
    done = compose_config(tmp_path, "")
    assert (done.returncode, "POSTGRES_PASSWORD" in done.stderr) == (1, True)


def test_only_the_web_role_is_published_and_only_on_loopback(services):
    published = [(name, port["host_ip"]) for name, each in services.items() for port in each.get("ports", [])]
    assert published == [("web", "127.0.0.1")]


def test_roles_wait_for_the_migration_and_do_not_run_as_root(services):
    assert services["migrate"]["depends_on"]["postgres"]["condition"] == "service_healthy"
    for name in ROLES:
        assert services[name]["depends_on"]["migrate"]["condition"] == "service_completed_successfully"
        assert "user" not in services[name]
    assert re.findall(r"^USER (\S+)", DOCKERFILE, re.M) == ["10001"]


def test_the_database_is_in_a_volume_and_where_the_roles_look_for_it(services):
    postgres, role = services["postgres"], services["web"]["environment"]
    assert [volume["type"] for volume in postgres["volumes"]] == ["volume"]
    url, user = make_url(role["DATABASE_URL"]), postgres["environment"]["POSTGRES_USER"]
    assert (url.host, url.username, url.database) == ("postgres", user, user)
    assert role["PGPASSWORD"] == postgres["environment"]["POSTGRES_PASSWORD"] == PASSWORD


@pytest.mark.parametrize("backend", ["postgresql"])
def test_the_commands_and_health_checks_work(services, install, deploy, postgres):
    site, redis_port = deploy(), free_port()
    # The image's working folder holds the entry points, and its programs are the installed package's.
    (workdir := site.folder / "srv").mkdir()
    for name in ("gunicorn.conf.py", "wsgi.py"):
        shutil.copy(ROOT / name, workdir)
    shutil.copytree(ROOT / "tasks", workdir / "tasks")
    folders = [
        install("wheel"),
        program("initdb", "postgresql").parent,
        program("redis-server", "redis-server").parent,
    ]
    # Only paths and addresses differ from the containers'.
    here = {
        "PATH": os.pathsep.join(map(str, folders)),
        "INBOX_CONFIG": site.env["INBOX_CONFIG"],
        "DATABASE_URL": site.env["DATABASE_URL"],
        "REDIS_URL": f"redis://127.0.0.1:{redis_port}/0",
        "PORT": str(site.port),
        "GUNICORN_CMD_ARGS": f"--bind 127.0.0.1:{site.port}",
        "PGPORT": str(postgres.port),
    }
    image = dict(re.findall(r"^ENV (\w+)=(\S+)", DOCKERFILE, re.M))

    def start(name, *extra):
        env = image | services[name].get("environment", {}) | here
        log = site.folder / f"{name}.log"
        site.processes[name] = Process([*services[name]["command"], *extra], log, cwd=workdir, env=env)
        return site.processes[name]

    def is_healthy(name):
        _, command, *arguments = services[name]["healthcheck"]["test"]
        port = ["-p", str(redis_port)] if name == "redis" else []
        env = image | services[name].get("environment", {}) | here
        return not subprocess.run(
            [command, *port, *arguments], cwd=workdir, env=env, capture_output=True
        ).returncode

    start("redis", "--bind", "127.0.0.1", "--port", redis_port)
    site.wait_until(lambda: is_healthy("postgres") and is_healthy("redis"))
    assert start("migrate").popen.wait(120) == 0, site.logs()
    assert not any(map(is_healthy, ROLES))
    for name in ROLES:
        start(name)
    site.wait_until(lambda: all(map(is_healthy, ROLES)), 120)
    assert site.send("e1") == 202
    assert site.wait_for("e1").outcome == "applied"
    site.http.clear()
    assert [site.processes[name].stop() for name in ROLES] == [0, 0, 0]
    assert not any(map(is_healthy, ROLES))
