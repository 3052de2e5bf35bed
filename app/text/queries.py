"""The two small languages of the configuration: JMESPath for payloads, wildcards for event types."""

import fnmatch
import re
from collections.abc import Iterable
from decimal import Decimal
from typing import Any

import jmespath
from jmespath.exceptions import JMESPathError

from app.text.documents import Malformed


class Path:
    """A compiled JMESPath expression. Raises ValueError if it isn't one."""

    def __init__(self, expression: str) -> None:
        try:
            self._compiled = jmespath.compile(expression)
        except JMESPathError as error:
            raise ValueError(f"not a JMESPath expression: {' '.join(str(error).split())}") from None
        _make_literals_exact(self._compiled.parsed)
        self.expression = expression
        # Most paths only name keys, and walking those is ten times quicker than interpreting them.
        is_plain = re.fullmatch(r"[\w.]+( \|\| [\w.]+)*", expression)
        self._choices = [choice.split(".") for choice in expression.split(" || ")] if is_plain else None

    def __call__(self, document: Any) -> Any:
        if self._choices is None:
            return self._search(document)
        for keys in self._choices:
            value = document
            for key in keys:
                value = value.get(key) if isinstance(value, dict) else None
            if value or _is_true(value):
                break
        return value

    def holds(self, document: Any) -> bool:
        return _is_true(self(document))

    def _search(self, document: Any) -> Any:
        try:
            return self._compiled.search(document)
        except (JMESPathError, TypeError, ValueError, ArithmeticError) as error:
            # The library's own message would quote the payload.
            raise Malformed(
                f"`{self.expression}` does not fit the payload ({type(error).__name__})"
            ) from None


def _is_true(value: Any) -> bool:
    """Truth as JMESPath has it: zero is true, and empty things are not."""
    return value is not False and value not in (None, "", [], {})


def _make_literals_exact(node: Any) -> None:
    """Payloads hold 19.99 as a Decimal, which no float equals."""
    if isinstance(node, dict):
        if node["type"] == "literal" and isinstance(node["value"], float):
            node["value"] = Decimal(str(node["value"]))
        for child in node["children"]:
            _make_literals_exact(child)


class Wildcards:
    """Event types such as `invoice.*`."""

    def __init__(self, patterns: Iterable[str]) -> None:
        self.patterns = tuple(patterns)
        self._regex = re.compile("|".join(map(fnmatch.translate, self.patterns)) or "(?!)")

    def __contains__(self, event_type: str) -> bool:
        return self._regex.match(event_type) is not None
