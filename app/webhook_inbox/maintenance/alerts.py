"""Tells a URL about what needs an operator, for those without Prometheus."""

import asyncio
import secrets
from collections.abc import Iterator, Sequence

import msgspec
from msgspec import Struct
from pydantic import TypeAdapter, ValidationError
from sqlalchemy import Connection, bindparam, func, select, update

from webhook_inbox.config.alerts import AlertSettings
from webhook_inbox.config.environment import read_secret
from webhook_inbox.config.errors import ConfigError
from webhook_inbox.forwarding.forward import AttemptResult
from webhook_inbox.forwarding.signing import Signing
from webhook_inbox.inbox import Inbox
from webhook_inbox.operations import forwards, refusals, stats
from webhook_inbox.storage.sql import NOW, after, insert_json_rows, rows
from webhook_inbox.storage.tables import alerts, counters
from webhook_inbox.telemetry.log import log
from webhook_inbox.text.schema import Url

EVERY_SECONDS = 10
_TIMEOUT = 10
# An alert that couldn't be sent, or whose relay died sending it, falls due again after this long.
_RETRY_SECONDS = 60
_BURST_MINUTES = 5
_MOST_LINES = 20

_CLAIM = (
    insert_json_rows(alerts.c.name, due_at=after(_RETRY_SECONDS))
    .on_conflict_do_update(
        index_elements=["name"], set_={"due_at": after(_RETRY_SECONDS)}, where=alerts.c.due_at <= NOW
    )
    .returning(alerts.c.name)
)
_POSTPONE = update(alerts).where(alerts.c.name.in_(bindparam("names"))).values(due_at=after(bindparam("by")))


class Alert(Struct):
    """An alert holds only names from inbox.toml and numbers, so no sender's text reaches a chat."""

    kind: str
    # A source or a destination.
    subject: str
    text: str

    @property
    def name(self) -> str:
        return f"{self.kind}:{self.subject}"


class Alerts:
    def __init__(self, inbox: Inbox, settings: AlertSettings) -> None:
        """Raises ConfigError."""
        self._inbox = inbox
        self._settings = settings
        self._url = settings.url or _url_in(str(settings.url_env))
        self._signing = Signing("alerts.secret_env", settings.secret_env) if settings.secret_env else None

    def send_due(self) -> int:
        """One pass, and at most one request. Returns how many alerts it delivered."""
        if not (due := self._claim(list(self._firing()))):
            return 0
        result = asyncio.run(self._post(_message(due)))
        names = [alert.name for alert in due]
        log("alert", alerts=names, result="failed" if result.error else "sent", error=result.error)
        if result.error:
            return 0
        with self._inbox.database.write() as connection:
            connection.execute(_POSTPONE, {"names": names, "by": self._settings.repeat_seconds})
        return len(due)

    def _firing(self) -> Iterator[Alert]:
        with self._inbox.database.connect() as connection:
            yield from _of_sources(connection, self._settings)
            yield from _of_signatures(connection, self._settings)
        yield from _of_destinations(self._inbox, self._settings)

    def _claim(self, firing: Sequence[Alert]) -> list[Alert]:
        """Claims the alerts that are due, so that only one relay sends each."""
        if not firing:
            return []
        names = [{"name": name} for name in sorted(alert.name for alert in firing)]
        with self._inbox.database.write() as connection:
            claimed = set(connection.scalars(_CLAIM, rows(names)))
        return [alert for alert in firing if alert.name in claimed]

    async def _post(self, body: bytes) -> AttemptResult:
        # The HTTP client is slow to import, and most relays never need it.
        from webhook_inbox.forwarding import request

        headers = self._signing.headers(f"msg_{secrets.token_hex(16)}", body) if self._signing else {}
        async with request.open_session() as session:
            return await request.post(session, self._url, body, headers, _TIMEOUT)


def _url_in(variable: str) -> str:
    try:
        return TypeAdapter(Url).validate_python(read_secret("alerts.url_env", variable))
    except ValidationError as error:
        cause = error.errors()[0]["msg"].removeprefix("Value error, ")
        raise ConfigError(f"alerts.url_env: {variable}: {cause}") from None


def _message(due: Sequence[Alert]) -> bytes:
    lines = [alert.text for alert in due[:_MOST_LINES]]
    if len(due) > _MOST_LINES:
        lines.append(f"And {len(due) - _MOST_LINES} more.")
    return msgspec.json.encode({"text": "\n".join(["Webhook Inbox needs attention.", *lines]), "alerts": due})


def _of_sources(connection: Connection, settings: AlertSettings) -> Iterator[Alert]:
    for name, source in stats.by_source(connection, []).items():
        if dead := source["events"]["dead"]:
            yield Alert("dead_events", name, f"Source {name} has dead events: {dead}.")
        # One that waits for its retry is on schedule, however old.
        if (seconds := source["oldest_untried_seconds"]) > settings.backlog_seconds:
            cause = "It is paused." if source["paused"] else "Are a relay and a worker running?"
            yield Alert("backlog", name, f"An event of source {name} has waited {seconds:.0f} s. {cause}")


def _of_signatures(connection: Connection, settings: AlertSettings) -> Iterator[Alert]:
    failures = func.sum(counters.c.value)
    query = select(counters.c.source, failures).where(
        counters.c.minute > int(stats.now(connection).timestamp()) // 60 - _BURST_MINUTES,
        counters.c.name == "refusals",
        counters.c.label.in_([*refusals.SIGNATURE, *refusals.TIME]),
    )
    for name, count in connection.execute(
        query.group_by(counters.c.source).having(failures >= settings.signature_failures)
    ):
        text = f"Source {name} refused {count:.0f} deliveries as unauthentic within {_BURST_MINUTES} minutes."
        yield Alert("signature_failures", name, text)


def _of_destinations(inbox: Inbox, settings: AlertSettings) -> Iterator[Alert]:
    for health in forwards.destinations(inbox):
        name, is_function = health["destination"], health["call"] is not None
        if dead := health["dead"]:
            subject = (
                f"Handler {name} has dead calls" if is_function else f"Destination {name} has dead forwards"
            )
            yield Alert("dead_forwards", name, f"{subject}: {dead}.")
        if health["breaker"] != "closed":
            yield Alert("breaker_open", name, f"Destination {name} is failing, and its breaker is open.")
        if (seconds := health["oldest_waiting_seconds"]) > settings.backlog_seconds:
            subject = "A call of" if is_function else "A forward to"
            yield Alert("forward_backlog", name, f"{subject} {name} has waited {seconds:.0f} s.")
