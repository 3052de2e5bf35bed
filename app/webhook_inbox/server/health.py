"""/healthz says that the process answers, and /readyz that it can store a delivery."""

import threading
import time

from flask import Blueprint
from flask.typing import ResponseReturnValue
from sqlalchemy.exc import SQLAlchemyError

from webhook_inbox.inbox import Inbox
from webhook_inbox.ingest.group_commit import STORE_SECONDS
from webhook_inbox.storage import schema
from webhook_inbox.storage.database import Busy, describe
from webhook_inbox.storage.greenlets import time_limit
from webhook_inbox.storage.probe import try_storing
from webhook_inbox.telemetry.log import log

# Anyone may ask /readyz, so one write that succeeded answers for this long.
_WRITE_EVERY_SECONDS = 1


def blueprint(inbox: Inbox) -> Blueprint:
    health = Blueprint("health", __name__)
    writing, next_write = threading.Lock(), 0.0

    @health.get("/healthz")
    def healthz() -> ResponseReturnValue:
        return {"status": "ok"}

    @health.get("/readyz")
    def readyz() -> ResponseReturnValue:
        nonlocal next_write
        # The broker isn't asked: deliveries are acknowledged without it.
        try:
            with time_limit(STORE_SECONDS, TimeoutError):
                if not schema.is_migrated(inbox.database):
                    return _unavailable("the database needs `webhook-inbox migrate`")
                with writing:
                    if time.monotonic() >= next_write:
                        try_storing(inbox.database)
                        next_write = time.monotonic() + _WRITE_EVERY_SECONDS
        except TimeoutError:
            return _unavailable("the database does not answer")
        except (SQLAlchemyError, Busy) as error:
            log("error", role="web", error=describe(error))
            return _unavailable("the database can't store a delivery; the log has the cause")
        return {"status": "ready"}

    return health


def _unavailable(cause: str) -> ResponseReturnValue:
    return {"status": "unavailable", "cause": cause}, 503
