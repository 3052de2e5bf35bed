"""The two small languages of the configuration: JMESPath for payloads, wildcards for event types."""

import copy
import fnmatch
import re
from collections.abc import Iterable
from decimal import Decimal
from typing import Any

import jmespath
from jmespath.exceptions import JMESPathError
from jmespath.functions import Functions, signature

from webhook_inbox.text.documents import Malformed, dump_json, parse_json


class _ExactFunctions(Functions):
    """Payloads hold 19.99 as a Decimal, which the library's functions would refuse, quote or cut to 19.

    The library has no public way to add a type, so the first two methods override private ones.
    """

    def _get_allowed_pytypes(self, types: list[str]) -> tuple[list[str], list[list[str]]]:
        allowed, in_arrays = super()._get_allowed_pytypes(types)  # type: ignore[misc]
        return _with_decimal(allowed), [_with_decimal(names) for names in in_arrays]

    def _convert_to_jmespath_type(self, name: str) -> Any:
        return super()._convert_to_jmespath_type("float" if name == "Decimal" else name)  # type: ignore[misc]

    @signature({"types": []})
    def _func_type(self, value: Any) -> Any:
        return self._convert_to_jmespath_type(type(value).__name__)

    @signature({"types": []})
    def _func_to_string(self, value: Any) -> str:
        return value if isinstance(value, str) else dump_json(value)

    @signature({"types": []})
    def _func_to_number(self, value: Any) -> Any:
        if isinstance(value, str) and (match := re.fullmatch(r"\s*(-?\d+)(\.\d+)?([eE][-+]?\d+)?\s*", value)):
            return Decimal(value) if match[2] or match[3] else int(value)
        return value if type(value) in (int, Decimal) else None

    @signature({"types": ["array-number"]})
    def _func_avg(self, values: list[Any]) -> Decimal | None:
        return Decimal(sum(values)) / len(values) if values else None


def _with_decimal(names: Iterable[str]) -> list[str]:
    return [*names, "Decimal"] if "float" in names else [*names]


_OPTIONS = jmespath.Options(custom_functions=_ExactFunctions())


class Path:
    """A compiled JMESPath expression. Raises ValueError if it isn't one."""

    def __init__(self, expression: str) -> None:
        try:
            self._compiled = jmespath.compile(expression)
        except JMESPathError as error:
            raise ValueError(f"not a JMESPath expression: {' '.join(str(error).split())}") from None
        # The library caches its trees, and a handler may be using it too.
        self._compiled = copy.deepcopy(self._compiled)
        _prepare(self._compiled.parsed)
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
            return self._compiled.search(document, _OPTIONS)
        except (JMESPathError, TypeError, ValueError, ArithmeticError) as error:
            # The library's own message would quote the payload.
            raise Malformed(
                f"`{self.expression}` does not fit the payload ({type(error).__name__})"
            ) from None


def _is_true(value: Any) -> bool:
    """Truth as JMESPath has it: zero is true, and empty things are not."""
    return value is not False and value not in (None, "", [], {})


def _prepare(node: Any) -> None:
    if not isinstance(node, dict):
        return
    if node["type"] == "literal":
        # Payloads hold 19.99 as a Decimal, which no float equals.
        node["value"] = parse_json(dump_json(node["value"]))
    # The library would notice only at the first event.
    if node["type"] == "function_expression" and node["value"] not in _ExactFunctions.FUNCTION_TABLE:
        raise ValueError(f"JMESPath has no function {node['value']}()")
    for child in node["children"]:
        _prepare(child)


class Wildcards:
    """Event types such as `invoice.*`."""

    def __init__(self, patterns: Iterable[str]) -> None:
        self.patterns = tuple(patterns)
        self._regex = re.compile("|".join(map(fnmatch.translate, self.patterns)) or "(?!)")

    def __contains__(self, event_type: str) -> bool:
        return self._regex.match(event_type) is not None
