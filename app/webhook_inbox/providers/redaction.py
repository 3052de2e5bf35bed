"""Hides chosen keys of a payload, and finds their values so that they can be hidden elsewhere too."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from webhook_inbox.providers.headers import is_credential
from webhook_inbox.text.documents import Malformed, dump_json, parse_json
from webhook_inbox.text.scrubbing import REDACTED, Scrubber

# A forwarded payload is acted on, so only a repeat that can't be there by chance is taken out of it.
_SHORTEST_CREDENTIAL = 16
_MOST_CREDENTIALS = 20
# An error may quote a batch's whole body. Reading every item for each would cost the square of its size.
_NEIGHBOURS = 50
_KEY = re.compile(r"[^.\[\]]+")

Trail = tuple[str, ...]


class Redactor:
    """`card.number` hides each `number` that is directly in a `card`, at any depth and through lists.

    A form writes that as one key: `card[number]`, `card.number` or `card[0][number]`.
    """

    def __init__(self, paths: Iterable[str]) -> None:
        self._paths = [_keys(path.replace("[*]", "")) for path in paths]
        self._last_keys = {path[-1] for path in self._paths}
        self.hides_anything = bool(self._paths)

    def __call__(self, payload: Any) -> Any:
        """As a destination gets it."""
        if not self._paths:
            return payload
        hidden: list[Any] = []
        payload = self._hide(payload, (), hidden)
        # Stripe, for one, repeats a client secret inside a redirect URL.
        texts = {
            each for each in hidden if isinstance(each, str) and _SHORTEST_CREDENTIAL <= len(each) <= 1000
        }
        if not texts:
            return payload
        repeats = re.compile(
            "|".join(map(re.escape, sorted(texts, key=len, reverse=True)[:_MOST_CREDENTIALS]))
        )
        return _map_strings(payload, partial(repeats.sub, REDACTED))

    def shown(self, document: Any, secrets: Iterable[str]) -> Any:
        """As an operator sees it: also without secrets, and without repeats of the hidden values."""
        return self._split(document, secrets)[0]

    def scrubber(
        self, payloads: Sequence[Any], position: int | None, headers: dict[str, str], secrets: Iterable[str]
    ) -> Scrubber:
        """For errors and replies about the event at `position` of a delivery."""
        index = position or 0
        credentials = [text for name, text in headers.items() if is_credential(name)]
        nearby = payloads[max(index - _NEIGHBOURS, 0) : index + _NEIGHBOURS + 1]
        visible, values = self._split([headers, *nearby], [*secrets, *credentials])
        return Scrubber(values, _scalars(visible))

    def _split(self, document: Any, secrets: Iterable[str]) -> tuple[Any, list[str]]:
        """What may be shown, and the values that may not."""
        hidden: list[Any] = []
        if self._paths:
            document = self._hide(document, (), hidden, in_strings=True)
        values = [*secrets, *_scalars(hidden)]
        return _map_strings(document, Scrubber(values).whole_values), values

    def _hide(self, value: Any, trail: Trail, hidden: list[Any], in_strings: bool = False) -> Any:
        if isinstance(value, dict):
            visible = {}
            for key, child in value.items():
                is_nested = "." in key or "[" in key
                inner = (*trail, *_keys(key)) if is_nested else (*trail, key)
                may_match = child is not None and (is_nested or key in self._last_keys)
                if may_match and self._is_hidden(inner, len(trail)):
                    hidden.append(child)
                    visible[key] = REDACTED
                else:
                    visible[key] = self._hide(child, inner, hidden, in_strings)
            return visible
        if isinstance(value, list):
            return [self._hide(child, trail, hidden, in_strings) for child in value]
        if in_strings and isinstance(value, str) and value.startswith(("{", "[")):
            return self._hide_in_json(value, trail, hidden)
        return value

    def _hide_in_json(self, text: str, trail: Trail, hidden: list[Any]) -> str:
        """A form has no other way to nest, and some senders wrap their event in a string."""
        with suppress(Malformed, RecursionError):
            before = len(hidden)
            visible = self._hide(parse_json(text), trail, hidden, in_strings=True)
            return dump_json(visible) if len(hidden) > before else text
        return text

    def _is_hidden(self, trail: Trail, checked: int) -> bool:
        """Whether a path ends at any key after the first `checked`. It may leave out a form's indexes."""
        return any(
            keys[-len(path) :] == path
            for end in range(checked + 1, len(trail) + 1)
            if trail[end - 1] in self._last_keys
            for keys in (trail[:end], tuple(key for key in trail[:end] if not key.isdigit()))
            for path in self._paths
        )


def _keys(name: str) -> Trail:
    return tuple(_KEY.findall(name)) or (name,)


def _scalars(value: Any) -> Iterator[str]:
    """Its strings and numbers."""
    if isinstance(value, dict | list):
        for child in value.values() if isinstance(value, dict) else value:
            yield from _scalars(child)
    elif value is not None and not isinstance(value, bool):
        yield str(value)


def _map_strings(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {key: _map_strings(child, change) for key, child in value.items()}
    if isinstance(value, list):
        return [_map_strings(child, change) for child in value]
    return change(value) if isinstance(value, str) else value
