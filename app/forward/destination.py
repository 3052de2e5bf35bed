"""A handler with `forward`, and the request that it makes of an event."""

import hashlib
from datetime import datetime
from typing import Any

from msgspec import Struct

from app.config.environment import read_secret
from app.config.errors import ConfigError
from app.config.file import Config
from app.config.handlers import HandlerSettings
from app.forward.signing import Signing
from app.providers.source import Source
from app.text.documents import dump_json


class Parcel(Struct, eq=False):
    """A forward, with what it needs of its event."""

    id: int
    event: int
    destination: str
    chain: str
    outcome: str | None
    previous_state: str | None
    state: str | None
    superseded: bool
    source: str
    event_id: str
    event_type: str
    resource_id: str | None
    lifecycle: str | None
    occurred_at: datetime | None
    ranked_at: datetime | None
    delivery_id: int
    position: int | None


class Original(Struct):
    """The provider's request."""

    body: bytes
    headers: dict[str, str]
    payloads: list[Any]


class Destination:
    def __init__(self, name: str, settings: HandlerSettings, source: Source) -> None:
        """Raises ConfigError."""
        self.settings = settings
        self.source = source
        self.url = str(settings.forward)
        self._signing = Signing(f"handlers.{name}.secret_env", settings.secret_env)
        self._headers = {}
        for header, value in settings.headers.items():
            key = f"handlers.{name}.headers.{header}"
            text = value if isinstance(value, str) else read_secret(key, value.env)
            if not (text.isascii() and text.isprintable()):
                raise ConfigError(f"{key}: a header's value must be one line of ASCII")
            self._headers[header.lower()] = text

    def content(self, parcel: Parcel, original: Original) -> tuple[bytes, dict[str, str]]:
        """The body, and the headers that describe it. Raises Malformed."""
        settings, sent = self.settings, original.payloads[parcel.position or 0]
        payload = sent if settings.include_credentials else self.source.without_credentials(sent)
        if settings.body == "raw" and parcel.position is None and payload == sent:
            described = ("content-type", "content-encoding")
            return original.body, {
                name: text for name in described if _is_plain(text := original.headers.get(name, ""))
            }
        document = payload if settings.body == "raw" else _envelope(parcel, payload)
        if settings.transform:
            document = settings.transform(document)
        return dump_json(document).encode(), {}

    def headers(self, parcel: Parcel, body: bytes) -> dict[str, str]:
        """Signed as of now."""
        identity = f"{parcel.source}\n{parcel.destination}\n{parcel.event_id}".encode()
        headers = self._signing.headers(f"msg_{hashlib.sha256(identity).hexdigest()[:32]}", body)
        # Also in the envelope. They are repeated here for the bodies that have none.
        headers["webhook-sequence"] = str(parcel.id)
        if parcel.outcome:
            headers["webhook-outcome"] = parcel.outcome
        if parcel.superseded:
            headers["webhook-superseded"] = "true"
        return self._headers | headers


def load_destinations(config: Config) -> dict[str, Destination]:
    """Raises ConfigError."""
    return {
        name: Destination(name, settings, config.sources[settings.source])
        for name, settings in config.settings.destinations.items()
    }


def _is_plain(text: str) -> bool:
    return bool(text) and text.isascii() and text.isprintable()


def _envelope(parcel: Parcel, payload: Any) -> dict[str, Any]:
    occurred_at = parcel.ranked_at or parcel.occurred_at
    return {
        "source": parcel.source,
        "event_id": parcel.event_id,
        "event_type": parcel.event_type,
        "resource_id": parcel.resource_id,
        "occurred_at": occurred_at and occurred_at.isoformat().replace("+00:00", "Z"),
        "lifecycle": parcel.lifecycle,
        "outcome": parcel.outcome,
        "previous_state": parcel.previous_state,
        "state": parcel.state,
        "sequence": parcel.id,
        "superseded": parcel.superseded,
        "payload": payload,
    }
