"""Whether this host, with this configuration, is fit to run. It leaves no data changed."""

import os
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any

from sqlalchemy.exc import DBAPIError, SQLAlchemyError

from webhook_inbox.checks import application, autogenerate, renames
from webhook_inbox.checks.finding import CheckResult, Finding
from webhook_inbox.config.errors import ConfigError
from webhook_inbox.config.file import Config
from webhook_inbox.config.risk_exceptions import RiskException
from webhook_inbox.inbox import Inbox
from webhook_inbox.maintenance.alerts import Alerts
from webhook_inbox.operations import stats
from webhook_inbox.operations.wording import counted
from webhook_inbox.providers.source import Source
from webhook_inbox.relay.broker import Publisher, advice_about, make_celery, try_writing
from webhook_inbox.storage import placement, schema
from webhook_inbox.storage.database import Busy, Database, describe
from webhook_inbox.storage.probe import try_storing
from webhook_inbox.storage.tables import Lane
from webhook_inbox.telemetry import tracing
from webhook_inbox.worker.handlers import load_handlers

PASS, WARN, FAIL, SKIP = CheckResult.PASS, CheckResult.WARN, CheckResult.FAIL, CheckResult.SKIP

_NOTICE = timedelta(days=14)
# A clock this far out is no longer being synchronised, and uses up part of every source's tolerance.
_WARN_SKEW_SECONDS = 2
_FAIL_SKEW_SECONDS = 30
_COMMIT_SECONDS = 10


@dataclass
class Report:
    checks: list[Finding] = field(default_factory=list)
    sources: list[dict[str, Any]] = field(default_factory=list)
    exceptions: list[dict[str, Any]] = field(default_factory=list)


def examine(inbox: Inbox) -> Report:
    report, now = Report(), datetime.now(UTC)
    if config := _load(inbox, report.checks):
        risks = config.settings.exceptions
        report.checks += [_keys(source, now) for source in config.sources.values()]
        report.checks += [_exception(risk, config, now) for risk in risks]
        report.sources = [_coverage(source) for source in config.sources.values()]
        report.exceptions = [risk.model_dump(mode="json") for risk in risks]
        if config.settings.app:
            report.checks += application.examine(inbox, config.settings.app)
        elif any(handler.is_in_transaction for handler in config.settings.handlers.values()):
            report.checks += application.examine_absence()
    if any(each.name == "application" and each.result == FAIL for each in report.checks):
        report.checks.append(Finding("database", SKIP, "the application must load first"))
    else:
        report.checks += _database(inbox, config)
    report.checks += [_broker(inbox), *_tracing()]
    return report


def _load(inbox: Inbox, checks: list[Finding]) -> Config | None:
    """Each step needs the one before it. Returns as much of the configuration as could be read."""
    config, step = None, "configuration"
    try:
        config = inbox.config_without_secrets
        contents = (
            f"{counted(len(config.sources), 'source')}, {counted(len(config.settings.handlers), 'handler')}"
        )
        checks.append(Finding(step, PASS, f"{inbox.environment.config_path}: {contents}"))
        step = "secrets"
        config = inbox.config
        if config.settings.alerts:
            Alerts(inbox, config.settings.alerts)
        checks.append(Finding(step, PASS, "every unexpired key is set and usable"))
        step = "handlers"
        load_handlers(config)
        checks.append(Finding(step, PASS, "every function imports, and every destination has its secrets"))
    except ConfigError as error:
        checks.append(Finding(step, FAIL, " ".join(str(error).split())))
        if step != "handlers":
            checks.append(Finding("handlers", SKIP, f"the {step} must pass first"))
    return config


def _keys(source: Source, now: datetime) -> Finding:
    name = f"keys of {source.name}"
    usable = [key for key in source.keys if not key.has_expired(now.timestamp())]
    if not usable:
        return Finding(name, FAIL, "all have expired, so every delivery is refused. Add a new one")
    notes = [
        f"{key.id} expires at {key.expires.astimezone(UTC):%Y-%m-%d %H:%M}Z"
        if key in usable
        else f"{key.id} has expired, and can be removed"
        for key in source.keys
        if key.expires and key.expires < now + _NOTICE
    ]
    if all(key.expires and key.expires < now + _NOTICE for key in usable):
        notes.append("after that every delivery is refused, so add a new key")
    if notes:
        return Finding(name, WARN, "; ".join(notes))
    return Finding(name, PASS, f"{counted(len(usable), 'key')}, none expiring within {_NOTICE.days} days")


def _exception(risk: RiskException, config: Config, now: datetime) -> Finding:
    name = f"exception for {risk.provider}"
    owners = f"{risk.fix_owner} is to fix it, or {risk.risk_owner} to accept it anew"
    if risk.expires <= now.date():
        return Finding(name, FAIL, f"expired on {risk.expires}: {owners}")
    if all(source.provider != risk.provider for source in config.sources.values()):
        return Finding(name, WARN, "no source has this provider; correct the name, or remove the exception")
    if risk.expires <= (now + _NOTICE).date():
        return Finding(name, WARN, f"expires on {risk.expires}: {owners}")
    return Finding(name, PASS, f"accepted until {risk.expires}")


def _coverage(source: Source) -> dict[str, Any]:
    return {
        "source": source.name,
        "provider": source.provider,
        "time": source.scheme.signs_time,
        "id": source.signs_id,
        "route": source.scheme.signs_route,
    }


def _database(inbox: Inbox, config: Config | None) -> Iterator[Finding]:
    try:
        url = inbox.database.engine.url
        is_local = url.get_backend_name() == "sqlite"
        if is_local and not os.path.exists(str(url.database)):
            # Connecting would create it.
            yield Finding("database", FAIL, f"{url.database} does not exist. Run `webhook-inbox migrate`")
            return
        with inbox.database.connect() as connection:
            before, theirs, after = time.time(), stats.now(connection).timestamp(), time.time()
            version = ".".join(map(str, connection.dialect.server_version_info or ()))
        migrations = _migrations(inbox)
    except ConfigError as error:
        yield Finding("database", FAIL, str(error).partition("\n")[0])
        return
    except SQLAlchemyError as error:
        yield Finding("database", FAIL, _explain(inbox.database, error))
        return
    yield Finding("database", PASS, f"{'SQLite' if is_local else 'PostgreSQL'} {version} answers")
    yield migrations
    if migrations.result == PASS:
        yield _storing(inbox.database)
        yield autogenerate.examine(inbox)
        if config:
            yield renames.examine(inbox.database, config)
    if is_local:
        yield Finding("clock", SKIP, "SQLite has no clock of its own to compare with")
    else:
        # The database read its clock between our two readings, so only time outside them is skew.
        yield _clock(min(max(theirs, before), after) - theirs)


def _explain(database: Database, error: Exception) -> str:
    advice = database.advice(error) if isinstance(error, DBAPIError) else None
    return f"{describe(error)}. {advice}" if advice else describe(error)


def _storing(database: Database) -> Finding:
    stalled = f"no commit within {_COMMIT_SECONDS} s. Look for a lock, or a synchronous standby that is down"
    findings = [Finding("storing", FAIL, stalled)]

    def store() -> None:
        try:
            try_storing(database)
            findings.append(Finding("storing", PASS, "the database committed a trial write"))
        except (SQLAlchemyError, Busy) as error:
            findings.append(Finding("storing", FAIL, _explain(database, error)))

    # None of PostgreSQL's time limits ends a commit's wait for a synchronous standby.
    thread = threading.Thread(target=store, daemon=True)
    thread.start()
    thread.join(_COMMIT_SECONDS)
    return findings[-1]


def _migrations(inbox: Inbox) -> Finding:
    database = inbox.database
    if schema.is_migrated(database):
        where = f" in the schema {database.schema}" if database.schema else ""
        return Finding("migrations", PASS, f"the tables{where} are up to date")
    try:
        with database.connect() as connection:
            placement.locate(connection, database.schema)
    except placement.PlacementError as error:
        return Finding("migrations", FAIL, str(error).partition("\n")[0])
    return Finding("migrations", FAIL, "the tables are missing or out of date. Run `webhook-inbox migrate`")


def _clock(ahead: float) -> Finding:
    evidence = f"this host is {abs(ahead):.1f} s {'behind' if ahead < 0 else 'ahead of'} the database"
    if abs(ahead) < _WARN_SKEW_SECONDS:
        return Finding("clock", PASS, f"within {_WARN_SKEW_SECONDS} s of the database's")
    verdict = WARN if abs(ahead) < _FAIL_SKEW_SECONDS else FAIL
    return Finding("clock", verdict, f"{evidence}. Check NTP on both")


def _broker(inbox: Inbox) -> Finding:
    if not inbox.environment.redis_url:
        return Finding("broker", SKIP, "REDIS_URL is not set, so the relay runs inside the worker")
    celery = make_celery(inbox.environment)
    publisher = Publisher(celery)
    try:
        try_writing(celery)
        waiting = sum(publisher.waiting(lane) for lane in Lane)
    except ConfigError as error:
        return Finding("broker", FAIL, str(error))
    except Exception as error:
        return Finding("broker", FAIL, f"{describe(error).rstrip('.')}. {advice_about(error)}")
    finally:
        publisher.disconnect()
    return Finding("broker", PASS, f"Redis answers, with {counted(waiting, 'message')} waiting")


def _tracing() -> Iterator[Finding]:
    if tracing.is_wanted() and not tracing.is_installed():
        yield Finding("tracing", WARN, tracing.MISSING)
