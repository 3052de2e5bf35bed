"""A private PostgreSQL and a private Redis, on loopback."""

import itertools
import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path

import psycopg2
import redis

from tests.support.processes import Process
from tests.support.programs import program
from tests.support.waiting import free_port, is_listening, wait_until


class Postgres:
    def __init__(self, standby_of=None, **settings):
        """Durable, with PostgreSQL's own defaults, unless `settings` say otherwise."""
        self.port = free_port()
        self.folder = Path(tempfile.mkdtemp(prefix="inbox-postgres-"))
        self._numbers = itertools.count()
        # It refuses to run as root.
        options = {"cwd": self.folder} | ({"user": "nobody"} if os.geteuid() == 0 else {})
        if "user" in options:
            shutil.chown(self.folder, "nobody")
        initdb, data = program("initdb", "postgresql"), self.folder / "data"
        if standby_of:
            create = [initdb.with_name("pg_basebackup"), "--dbname", standby_of.url("postgres")]
            create += ["--write-recovery-conf", "--checkpoint=fast"]
        else:
            create = [initdb, "--username=inbox", "--auth=trust", "--encoding=UTF8", "--no-locale"]
        subprocess.run([*create, "-D", data, "--no-sync"], check=True, stdout=subprocess.DEVNULL, **options)
        settings = {
            "port": self.port,
            "listen_addresses": "127.0.0.1",
            "unix_socket_directories": "",
            **settings,
        }
        command = [
            initdb.with_name("postgres"),
            "-D",
            data,
            *(f"--{name}={value}" for name, value in settings.items()),
        ]
        self.process = Process(command, self.folder / "log", **options)
        self._wait()

    def url(self, name):
        return f"postgresql://inbox@127.0.0.1:{self.port}/{name}"

    def create_database(self):
        """Returns its URL."""
        name = f"inbox_{next(self._numbers)}"
        self.execute(f"CREATE DATABASE {name}")
        return self.url(name)

    def drop_database(self, url):
        self.execute(f"DROP DATABASE {url.rpartition('/')[2]} WITH (FORCE)")

    def execute(self, statement):
        with closing(psycopg2.connect(self.url("postgres"))) as connection:
            connection.autocommit = True
            cursor = connection.cursor()
            cursor.execute(statement)
            return cursor.description and cursor.fetchall()

    def crash(self):
        self.process.kill()

    def start(self):
        self.process.start()
        self._wait()

    def _wait(self):
        wait_until(self._answers, message=lambda: self.process.output)

    def _answers(self):
        # After a crash, it won't start until the last of its old processes has gone.
        if not self.process.is_running:
            self.process.start()
        try:
            psycopg2.connect(self.url("postgres")).close()
        except psycopg2.OperationalError:
            return False
        return True

    def close(self):
        self.process.thaw()
        self.process.stop(signal.SIGQUIT)
        shutil.rmtree(self.folder)


class Redis:
    def __init__(self, *options):
        """It saves nothing, so it starts again empty."""
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"
        self.folder = Path(tempfile.mkdtemp(prefix="inbox-redis-"))
        command = [
            program("redis-server", "redis-server"),
            "--bind",
            "127.0.0.1",
            "--port",
            self.port,
            "--save",
            "",
            *options,
        ]
        self.process = Process(command, self.folder / "log", cwd=self.folder)
        self.client = redis.Redis.from_url(self.url)
        wait_until(lambda: is_listening(self.port))

    def crash(self):
        self.process.kill()

    def start(self):
        self.process.start()
        wait_until(lambda: is_listening(self.port))

    def close(self):
        self.client.close()
        self.process.kill()
        shutil.rmtree(self.folder)
