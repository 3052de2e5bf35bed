"""Hides chosen keys of a payload."""

import re
from collections.abc import Iterable
from typing import Any

REDACTED = "[redacted]"
# A shorter value would be found all over a payload by chance.
_SHORTEST_CREDENTIAL = 16
_MOST_CREDENTIALS = 20


class Redactor:
    """`card.number` hides each `number` that is directly in a `card`, at any depth and through lists."""

    def __init__(self, paths: Iterable[str]) -> None:
        self._paths = [tuple(re.sub(r"\[\*?\]", "", path).split(".")) for path in paths]
        self._last_keys = {path[-1] for path in self._paths}

    def __call__(self, payload: Any) -> Any:
        if not self._paths:
            return payload
        hidden: dict[str, None] = {}
        payload = self._hide(payload, (), hidden)
        # Stripe, for one, repeats a client secret inside a redirect URL.
        values = sorted(hidden, key=len, reverse=True)[:_MOST_CREDENTIALS]
        return _scrub(payload, re.compile("|".join(map(re.escape, values)))) if values else payload

    def _is_hidden(self, trail: tuple[str, ...]) -> bool:
        return any(trail[-len(path) :] == path for path in self._paths)

    def _hide(self, value: Any, trail: tuple[str, ...], hidden: dict[str, None]) -> Any:
        if trail and trail[-1] in self._last_keys and value is not None and self._is_hidden(trail):
            if isinstance(value, str) and _SHORTEST_CREDENTIAL <= len(value) <= 1000:
                hidden[value] = None
            return REDACTED
        if isinstance(value, dict):
            return {key: self._hide(child, (*trail, key), hidden) for key, child in value.items()}
        return [self._hide(child, trail, hidden) for child in value] if isinstance(value, list) else value


def _scrub(value: Any, secrets: re.Pattern[str]) -> Any:
    if isinstance(value, dict):
        return {key: _scrub(child, secrets) for key, child in value.items()}
    if isinstance(value, list):
        return [_scrub(child, secrets) for child in value]
    return secrets.sub(REDACTED, value) if isinstance(value, str) else value
