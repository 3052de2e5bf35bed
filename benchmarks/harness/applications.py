"""The inserting handler as each ORM's users would write it: its line under [app], and its hooks.py."""

_FLASK = """
import os
from flask import Flask
from flask_sqlalchemy import SQLAlchemy

app = Flask(__name__)
app.config["SQLALCHEMY_DATABASE_URI"] = os.environ["DATABASE_URL"].replace(":", "+psycopg2:", 1)
db = SQLAlchemy(app)

class Effect(db.Model):
    __tablename__ = "effects"
    event_id = db.Column(db.Text, primary_key=True)
    note = db.Column(db.Text)

def record(event, session):
    db.session.add(Effect(event_id=event.id, note=event.state))
    db.session.commit()
"""
# It is its own settings module, so the model waits until Django is set up.
_DJANGO = """
import functools, os
from sqlalchemy import make_url

url = make_url(os.environ["DATABASE_URL"])
address = {"NAME": url.database, "USER": url.username, "HOST": url.host, "PORT": url.port}
DATABASES = {"default": {"ENGINE": "django.db.backends.postgresql", **address}}

@functools.cache
def model():
    from django.db import models

    class Effect(models.Model):
        event_id = models.TextField(primary_key=True)
        note = models.TextField()

        class Meta:
            app_label, db_table = "hooks", "effects"

    return Effect

def record(event, session):
    model().objects.create(event_id=event.id, note=event.state)
"""
APPLICATIONS = {"Flask-SQLAlchemy": ('flask = "hooks:app"', _FLASK), "Django": ('django = "hooks"', _DJANGO)}
