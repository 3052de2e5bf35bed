"""A Flask application with all that might get in a delivery's way. Tests copy it into their folder."""

import gc
import os
import resource
import sys

from flask import Blueprint, Flask, request
from flask_sqlalchemy import SQLAlchemy
from flask_wtf import CSRFProtect
from psycopg2.extensions import get_wait_callback

from webhook_inbox.flask import WebhookInbox


def create_app():
    app = Flask(__name__)
    app.config.update(
        SECRET_KEY="host", SQLALCHEMY_DATABASE_URI=os.environ["HOST_DATABASE"], MAX_CONTENT_LENGTH=1000
    )
    SQLAlchemy(app)
    WebhookInbox(app, url_prefix="/hooks")
    CSRFProtect(app)
    app.register_blueprint(Blueprint("webhooks", __name__))

    @app.before_request
    def read_the_form():
        if request.mimetype == "application/x-www-form-urlencoded":
            request.form.get("method")

    @app.after_request
    def mark(response):
        response.headers.add("X-Host", "yes")
        return response

    @app.route("/own", methods=["GET", "POST"])
    def own():
        return {
            "gc": [gc.get_threshold(), gc.get_freeze_count()],
            "files": resource.getrlimit(resource.RLIMIT_NOFILE),
            "wait_callback": bool(get_wait_callback()),
            "gevent": "gevent" in sys.modules,
        }

    return app
