"""/healthz says that the process answers, and /readyz that it can store a delivery."""

from flask import Blueprint
from flask.typing import ResponseReturnValue
from sqlalchemy.exc import SQLAlchemyError

from webhook_inbox.inbox import Inbox
from webhook_inbox.ingest.group_commit import STORE_SECONDS
from webhook_inbox.storage import schema
from webhook_inbox.storage.greenlets import time_limit


def blueprint(inbox: Inbox) -> Blueprint:
    health = Blueprint("health", __name__)

    @health.get("/healthz")
    def healthz() -> ResponseReturnValue:
        return {"status": "ok"}

    @health.get("/readyz")
    def readyz() -> ResponseReturnValue:
        # The broker isn't asked: deliveries are acknowledged without it.
        try:
            with time_limit(STORE_SECONDS, TimeoutError):
                if schema.is_migrated(inbox.database):
                    return {"status": "ready"}
            return {"status": "unavailable", "cause": "the database needs `webhook-inbox migrate`"}, 503
        except (SQLAlchemyError, TimeoutError):
            return {"status": "unavailable", "cause": "the database does not answer"}, 503

    return health
