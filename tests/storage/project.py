"""A user's Flask project with Flask-Migrate, which never imports the inbox."""

APP = """
import os

from flask import Flask
from flask_migrate import Migrate
from flask_sqlalchemy import SQLAlchemy

app = Flask(__name__)
app.config["SQLALCHEMY_DATABASE_URI"] = os.environ["DATABASE_URL"]
app.config["SQLALCHEMY_BINDS"] = {binds}
db = SQLAlchemy(app)
Migrate(app, db, {options})

db.Table("effects", *(db.Column(name, db.Text) for name in ("event_id", "handler", "note")))
{models}
"""
FLASK = '[app]\nflask = "theirs:app"\n'


def write_project(site, options="", models="", binds=None):
    """`options` is the text of Migrate's keyword arguments, which go to `context.configure`."""
    (site.folder / "theirs.py").write_text(APP.format(options=options, models=models, binds=binds or {}))
    site.env |= {"FLASK_APP": "theirs", "PYTHONDONTWRITEBYTECODE": "1"}
