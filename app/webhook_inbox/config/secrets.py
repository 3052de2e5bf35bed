"""Gathers the secrets that the configuration names, so that they can be kept out of what operators read."""

import base64
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from urllib.parse import unquote, urlsplit

from webhook_inbox.config.alerts import AlertSettings
from webhook_inbox.config.env_file import read_variables
from webhook_inbox.config.handlers import HandlerSettings
from webhook_inbox.providers.headers import is_credential
from webhook_inbox.providers.source import Source

# A shorter piece of a URL would be found by chance.
_SHORTEST_PIECE = 12
_PASSWORD_IN_URL = re.compile(r"://[^:/]*:(.+)@|[?&]password=([^&]+)")


def configured_secrets(
    sources: Iterable[Source], handlers: Iterable[HandlerSettings], alerts: AlertSettings | None
) -> frozenset[str]:
    """Those that this process can read: an operator's shell may have none."""
    variables = read_variables()

    def read(*names: str | None) -> list[str]:
        return [variables.get(name, "").strip() for name in names if name]

    found = read("INBOX_ADMIN_TOKEN")
    for url in read("DATABASE_URL", "REDIS_URL"):
        found += _passwords(url)
    for source in sources:
        found += read(source.settings.verify_token_env, *(key.env for key in source.settings.keys))
        found += [key.text for key in source.keys if key.text]
    for handler in handlers:
        found += [*read(*handler.secret_env), *_tokens(handler.forward or "")]
        for name, value in handler.headers.items():
            if not isinstance(value, str):
                found += _header_forms(*read(value.env))
            elif is_credential(name):
                found += _header_forms(value)
    if alerts:
        found += [*read(*alerts.secret_env), *_tokens(alerts.url or "".join(read(alerts.url_env)))]
    return frozenset(found) - {""}


def url_parts(url: str) -> list[str]:
    """All of a destination's URL that may be secret, to be hidden in its own replies."""
    parts = urlsplit(url)
    return [parts.path.rstrip("/"), parts.query, *_pieces(url)]


def _pieces(url: str) -> list[str]:
    # The first three are the scheme and the host.
    return [piece for piece in re.split("[/?&=]", url)[3:] if len(piece) >= _SHORTEST_PIECE]


def _tokens(url: str) -> list[str]:
    """The pieces that aren't words, as `subscriptions` is, and so can be hidden everywhere."""
    return [piece for piece in _pieces(url) if not re.fullmatch(r"[a-z]{1,16}([-_.][a-z]{1,16})*", piece)]


def _passwords(url: str) -> Iterator[str]:
    for match in _PASSWORD_IN_URL.finditer(url):
        password = unquote(match[1] or match[2])
        # Hiding one such as `postgres` wherever it stands would spoil errors, and give it away.
        yield password if len(password) >= _SHORTEST_PIECE else f":{password}@"


def _header_forms(value: str) -> list[str]:
    """A service may repeat the token without its scheme, or the password that `Basic` encodes."""
    forms = [value, token := value.rpartition(" ")[2]]
    if value.lower().startswith("basic "):
        with suppress(ValueError):
            user, _, password = base64.b64decode(token).decode().partition(":")
            forms.append(password or user)
    return forms
