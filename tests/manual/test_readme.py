"""The README, followed in an existing Flask project, in a new Django project and in an empty folder."""

import re
import textwrap
from contextlib import closing

from dotenv import dotenv_values

from tests.manual.pages import README, blocks, section
from tests.support.programs import ROOT
from tests.support.shell import Shell
from tests.support.site import BIN

ADDING = section(README, "Add it to your application")
INSTALL, MIGRATE, START, SEND = blocks(ADDING, "sh")
(CONFIG,) = blocks(ADDING, "toml")
HANDLER, FLASK_ROUTE, DJANGO_ROUTE = blocks(ADDING, "python")
PIP, SECRET = INSTALL.splitlines()

FACTORY = """
from flask import Flask
from flask_migrate import Migrate

from app.models import db


def create_app():
    app = Flask(__name__)
    app.config["SQLALCHEMY_DATABASE_URI"] = {database!r}
    db.init_app(app)
    Migrate(app, db)
{route}
    return app
"""
FLASK_MODELS = """
from flask_sqlalchemy import SQLAlchemy

db = SQLAlchemy()


class Payment(db.Model):
    id = db.Column(db.Integer, primary_key=True)
    invoice = db.Column(db.String)
"""
DJANGO_MODELS = """
class Payment(models.Model):
    invoice = models.TextField()
"""
DJANGO_HANDLER = """
from app.models import Payment


def record(event, session):
    Payment.objects.create(invoice=event.resource_id)
"""


def type_slowly(shell, lines):
    """Lets the inbox deal with each line before the next. Returns what the last one printed."""
    for line in lines.splitlines():
        printed = shell.type(line)
        shell.settle()
    return printed


def test_the_first_screen_says_how_to_run_and_test():
    first_screen = "\n".join(README.read_text().splitlines()[:24])
    assert re.findall(r"^make \w+", first_screen, re.M) == ["make run", "make test"]


def test_adding_it_to_a_flask_project(install, database, tmp_path):
    database = database.replace("://", "+psycopg2://") if database else f"sqlite:///{tmp_path}/site.db"
    (tmp_path / "app").mkdir()
    factory = tmp_path / "app/__init__.py"
    with closing(Shell(tmp_path, [install("wheel")], database)) as shell:
        factory.write_text(FACTORY.format(database=database, route=""))
        shell.add("app/models.py", FLASK_MODELS)
        # With no newline at its end.
        shell.add(".env", "SECRET_KEY=theirs")
        shell.type("flask db init; flask db migrate; flask db upgrade")

        # The fixture has installed the wheel that this would build.
        assert PIP == "pip install path/to/webhook-inbox"
        shell.type(SECRET)
        shell.add("inbox.toml", CONFIG)
        shell.add("app/hooks.py", HANDLER)
        factory.write_text(FACTORY.format(database=database, route=textwrap.indent(FLASK_ROUTE, "    ")))
        shell.type(MIGRATE)
        shell.start(START)
        shown = type_slowly(shell, SEND)

        assert re.search(r"state\W+paid", shown, re.I)
        assert re.search(r"invoice\.finalized.*stale", shown)
        assert shell.sql("SELECT invoice FROM payment") == [("in_1",)]
        assert "No changes in schema detected" in shell.type("flask db migrate")


def test_adding_it_to_a_django_project(tmp_path):
    setting, server = re.search(r"`(django = .*?)`.*`(python manage.py .*?)`", ADDING, re.S).groups()
    with closing(Shell(tmp_path, [BIN], f"sqlite:///{tmp_path}/db.sqlite3")) as shell:
        shell.type("django-admin startproject mysite .; python manage.py startapp app")
        shell.add("mysite/settings.py", "INSTALLED_APPS += ['app']")
        shell.add("app/models.py", DJANGO_MODELS)
        shell.type("python manage.py makemigrations; python manage.py migrate")

        shell.type(SECRET)
        shell.add("inbox.toml", re.sub(r"flask = .*", setting, CONFIG))
        shell.add("app/hooks.py", DJANGO_HANDLER)
        shell.add("mysite/urls.py", DJANGO_ROUTE)
        shell.type(MIGRATE)
        shell.start(re.sub(r"flask run.*", server, START))
        type_slowly(shell, SEND)

        assert shell.sql("SELECT invoice FROM app_payment") == [("in_1",)]


def test_running_it_on_its_own(tmp_path):
    (commands,) = blocks(section(README, "Run it on its own"), "sh")
    activate, _, commands = commands.partition("\n")
    assert activate == "source .venv/bin/activate"
    assert "/flask inbox serve" in (ROOT / "Makefile").read_text()
    with closing(Shell(tmp_path, [BIN], f"sqlite:///{tmp_path}/inbox.db")) as shell:
        shell.start("flask inbox serve --bind 127.0.0.1:8000")
        shown = type_slowly(shell, commands)
        assert re.search(r"state\W+paid", shown, re.I)
        assert re.search(r"payment\.pending.*stale", shown)
        token = dotenv_values(tmp_path / ".env")["INBOX_ADMIN_TOKEN"]
        page = shell.request("GET", "/inbox", headers={"Authorization": f"Bearer {token}"})
        assert (page.status, b"demo" in page.data) == (200, True)
