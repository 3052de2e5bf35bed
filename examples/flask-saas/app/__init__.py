import os

from dotenv import load_dotenv
from flask import Flask
from flask_migrate import Migrate
from flask_wtf import CSRFProtect

from app import tasks, views
from app.models import db
from webhook_inbox.flask import WebhookInbox


def create_app(overrides=None):
    load_dotenv(".env")
    app = Flask(__name__)
    app.config.from_mapping(
        SECRET_KEY=os.environ.get("SECRET_KEY"),
        SQLALCHEMY_DATABASE_URI=os.environ.get("DATABASE_URL", "sqlite:///saas.db"),
    )
    app.config.from_mapping(overrides)

    db.init_app(app)
    Migrate(app, db)
    CSRFProtect(app)
    tasks.init_celery(app)
    app.register_blueprint(views.accounts)
    WebhookInbox(app)  # POST /webhooks/stripe

    @app.after_request
    def forbid_framing(response):
        response.headers["X-Frame-Options"] = "DENY"
        return response

    return app
