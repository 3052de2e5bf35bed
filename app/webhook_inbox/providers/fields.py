"""Where a profile finds an event's ID, type, resource, time and version."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Annotated, Any, Literal, TypeVar

from pydantic_core import core_schema

from webhook_inbox.providers.delivery import RefusalReason, Refused
from webhook_inbox.text.documents import Malformed
from webhook_inbox.text.queries import Path
from webhook_inbox.text.safety import as_name
from webhook_inbox.text.schema import Table, built_by

T = TypeVar("T")
FieldName = Literal["event_id", "event_type", "resource_id", "occurred_at", "spec_version"]

_WORD_END = re.compile(r"\W", re.ASCII)


def noun_of(event_type: str) -> str:
    """What an event is about: the first word of its type."""
    return _WORD_END.split(event_type, maxsplit=1)[0]


def header_text(value: str) -> str:
    """WSGI hands a header's bytes over as latin-1."""
    return value.encode("latin-1").decode(errors="backslashreplace")


class Part:
    """`header:Name`, or JMESPath in which `{noun}` is the type's first word. Optional with a final `?`."""

    def __init__(self, text: str) -> None:
        self.is_optional = text.endswith("?")
        self._text = text = text.removesuffix("?")
        self.headers: list[str] = []
        if text.startswith("header:"):
            self.headers = [name.strip().removeprefix("header:").lower() for name in text.split("||")]
        else:
            self._path = _path_about(text, "noun")

    def __call__(self, payload: Any, headers: dict[str, str], event_type: str) -> Any:
        if self.headers:
            return next((header_text(headers[name]) for name in self.headers if headers.get(name)), None)
        if "{noun}" in self._text:
            return _path_about(self._text, noun_of(event_type))(payload)
        return self._path(payload)


@lru_cache(256)
def _path_about(text: str, noun: str) -> Path:
    return Path(text.replace("{noun}", noun if noun.isidentifier() else f'"{noun or "-"}"'))


class Field:
    """One part, or several that are joined."""

    def __init__(self, texts: str | list[str]) -> None:
        self.parts = [Part(text) for text in ([texts] if isinstance(texts, str) else texts)]
        self.headers = [name for part in self.parts for name in part.headers]

    def __call__(self, payload: Any, headers: dict[str, str], event_type: str, joiner: str) -> Any:
        if len(self.parts) == 1:
            return self.parts[0](payload, headers, event_type)
        names = []
        for part in self.parts:
            if name := as_name(part(payload, headers, event_type)):
                names.append(name)
            elif not part.is_optional:
                return None
        return joiner.join(names)


_TEXT = core_schema.str_schema()
_Field = Annotated[
    Field, built_by(Field, core_schema.union_schema([_TEXT, core_schema.list_schema(_TEXT, min_length=1)]))
]


class Fields(Table):
    # Without one, an event's ID is the hash of its content.
    event_id: _Field | None = None
    event_type: _Field | None = None
    resource_id: _Field | None = None
    occurred_at: _Field | None = None
    spec_version: _Field | None = None
    # Where a lifecycle that names no `state` looks.
    state: str | None = None
    # A delivery is refused if one of these is missing, and if one of these or of `checked` is malformed.
    required: frozenset[FieldName] = frozenset()
    checked: frozenset[FieldName] = frozenset()


class FieldReader:
    """Reads one payload. What can't be read is None, unless the profile insists on it."""

    def __init__(self, fields: Fields, payload: Any, headers: dict[str, str]) -> None:
        self._fields = fields
        self._payload = payload
        self._headers = headers
        self.is_strict = True

    def read(self, name: FieldName, convert: Callable[[Any], T | None], event_type: str = "") -> T | None:
        field: Field | None = getattr(self._fields, name)
        if field is None:
            return None
        try:
            value = convert(
                field(self._payload, self._headers, event_type, "." if name == "event_type" else ":")
            )
        except Malformed as error:
            if self.is_strict and (name in self._fields.required or name in self._fields.checked):
                raise Refused(400, RefusalReason.MALFORMED_BODY, f"{name} {error}") from None
            return None
        if value is None and self.is_strict and name in self._fields.required:
            raise Refused(400, RefusalReason.MALFORMED_BODY, f"{name} is missing")
        return value
