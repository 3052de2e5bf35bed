"""A handler with `forward`, and the request that it makes of an event."""

import hashlib
from typing import Any

from webhook_inbox.config.environment import read_secret
from webhook_inbox.config.errors import ConfigError
from webhook_inbox.config.file import Config
from webhook_inbox.config.handlers import HandlerSettings
from webhook_inbox.config.secrets import url_parts
from webhook_inbox.forwarding.forward import Forward, Original
from webhook_inbox.forwarding.signing import Signing
from webhook_inbox.text.documents import dump_json
from webhook_inbox.text.scrubbing import Scrubber


class Destination:
    def __init__(self, name: str, settings: HandlerSettings, config: Config) -> None:
        """Raises ConfigError."""
        self.settings = settings
        self._sources = config.sources
        self.url = str(settings.forward)
        # A 404 often repeats the URL, and a 401 a header. The payload's values are hidden when it is shown.
        self.scrub_reply = Scrubber([*config.secrets, *url_parts(self.url)]).known_values
        self._signing = Signing(f"handlers.{name}.secret_env", settings.secret_env)
        self._headers = {}
        for header, value in settings.headers.items():
            key = f"handlers.{name}.headers.{header}"
            text = value if isinstance(value, str) else read_secret(key, value.env)
            if not (text.isascii() and text.isprintable()):
                raise ConfigError(f"{key}: a header's value must be one line of ASCII")
            self._headers[header.lower()] = text

    def content(self, forward: Forward, original: Original) -> tuple[bytes, dict[str, str]]:
        """The body, and the headers that describe it. Raises Malformed."""
        settings, sent = self.settings, original.payloads[forward.position or 0]
        source = self._sources[forward.source]
        payload = sent if settings.include_credentials else source.without_credentials(sent)
        if settings.body == "raw" and forward.position is None and payload == sent:
            described = ("content-type", "content-encoding")
            return original.body, {
                name: text for name in described if _is_plain(text := original.headers.get(name, ""))
            }
        document = payload if settings.body == "raw" else _envelope(forward, payload)
        if settings.transform:
            document = settings.transform(document)
        return dump_json(document).encode(), {}

    def headers(self, forward: Forward, body: bytes) -> dict[str, str]:
        """The configured headers and ours, with a signature as of now."""
        names = forward.first_names or f"{forward.source}\n{forward.destination}"
        identity = f"{names}\n{forward.event_id}".encode()
        headers = self._signing.headers(f"msg_{hashlib.sha256(identity).hexdigest()[:32]}", body)
        # Also in the envelope. They are repeated here for the bodies that have none.
        headers["webhook-source"] = forward.source
        headers["webhook-sequence"] = str(forward.id)
        if forward.outcome:
            headers["webhook-outcome"] = forward.outcome
        if forward.superseded:
            headers["webhook-superseded"] = "true"
        return self._headers | headers


def load_destinations(config: Config) -> dict[str, Destination]:
    """Those that are services, and not functions. Raises ConfigError."""
    return {
        name: Destination(name, settings, config)
        for name, settings in config.settings.destinations.items()
        if settings.forward
    }


def _is_plain(text: str) -> bool:
    return bool(text) and text.isascii() and text.isprintable()


def _envelope(forward: Forward, payload: Any) -> dict[str, Any]:
    occurred_at = forward.ranked_at or forward.occurred_at
    return {
        "source": forward.source,
        "event_id": forward.event_id,
        "event_type": forward.event_type,
        "resource_id": forward.resource_id,
        "occurred_at": occurred_at and occurred_at.isoformat().replace("+00:00", "Z"),
        "lifecycle": forward.lifecycle,
        "outcome": forward.outcome,
        "previous_state": forward.previous_state,
        "state": forward.state,
        "sequence": forward.id,
        "superseded": forward.superseded,
        "payload": payload,
    }
