"""What of a stranger's text may be stored as a name, and how the rest is made printable."""

import re
from decimal import Decimal
from typing import Any

from webhook_inbox.text.documents import Malformed

# At four bytes a character, two names and a source still fit one PostgreSQL index entry.
MAX_NAME_LENGTH = 255

_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def as_name(value: Any) -> str | None:
    """An ID, type or state as text; None if it is absent. Numbers keep every digit."""
    if value is None or value == "":
        return None
    if isinstance(value, bool):
        return str(value).lower()
    if not isinstance(value, str | int | Decimal):
        raise Malformed("must be a string or a number")
    name = str(value)
    if len(name) > MAX_NAME_LENGTH:
        raise Malformed(f"is longer than {MAX_NAME_LENGTH} characters")
    if _UNSTORABLE.search(name):
        raise Malformed("contains a NUL or a lone surrogate")
    return name


def storable(text: str) -> str:
    """Escapes the characters that a database can't hold."""
    return _UNSTORABLE.sub(_escape, text)


def printable(text: str) -> str:
    """Escapes the characters that could move a cursor, end a line or turn text around."""
    return _UNPRINTABLE.sub(_escape, text)


def _escape(match: re.Match[str]) -> str:
    return match[0].encode("unicode_escape").decode()
