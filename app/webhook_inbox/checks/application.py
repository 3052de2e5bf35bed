"""The lines of `check` about the user's application: that it loads, and which of its databases is covered."""

import sys
from collections.abc import Iterator

from flask import current_app

from webhook_inbox.checks.finding import CheckResult, Finding
from webhook_inbox.config.application import AppSettings
from webhook_inbox.config.errors import ConfigError
from webhook_inbox.inbox import Inbox


def examine(inbox: Inbox, settings: AppSettings) -> Iterator[Finding]:
    try:
        application = inbox.application
    except ConfigError as error:
        yield Finding("application", CheckResult.FAIL, " ".join(str(error).split()))
        return
    yield Finding("application", CheckResult.PASS, f"{settings.flask or settings.django} loads")
    if not application.database_url:
        evidence = "the application has no default database, so only a handler's `session` is covered"
        yield Finding("transaction", CheckResult.WARN, evidence)
        return
    with application.context():
        noun, others = ("bind", _other_binds()) if settings.flask else ("alias", _other_aliases())
    covered = f"the event's transaction covers the default {noun} ({application.database_url.database})"
    if others:
        evidence = f"{covered}. Not covered, so a retry can repeat writes there: {', '.join(sorted(others))}"
        yield Finding("transaction", CheckResult.WARN, evidence)
    else:
        yield Finding("transaction", CheckResult.PASS, covered)


def examine_absence() -> Iterator[Finding]:
    """For an inbox.toml with no [app], once its handlers have been imported."""
    for module, orm in (("flask_sqlalchemy", "`db.session`"), ("django.db", "Django's ORM")):
        if module in sys.modules:
            evidence = f"{orm} is outside the event's transaction, so a retry repeats its writes. Add [app]"
            yield Finding("transaction", CheckResult.WARN, evidence)


def _other_binds() -> list[str]:
    return [key for key in current_app.extensions["sqlalchemy"].engines if key is not None]


def _other_aliases() -> list[str]:
    from django.db import connections

    return [alias for alias in connections if alias != "default"]
