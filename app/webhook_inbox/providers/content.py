"""From a body's bytes to its document: gzip, then JSON or a form."""

import re
import zlib
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from typing import Any
from urllib.parse import parse_qsl

from webhook_inbox.text.documents import Malformed, parse_json

FORM = "application/x-www-form-urlencoded"
MAX_FORM_FIELDS = 10_000

_GZIP_MAGIC = b"\x1f\x8b"
_OPENS_AS_JSON = re.compile(rb"(\xef\xbb\xbf)?\s*[{[]")


class TooLarge(Malformed):
    pass


def is_compressed(headers: dict[str, str]) -> bool:
    return headers.get("content-encoding", "").lower() in ("gzip", "x-gzip")


def inflated(body: bytes, headers: dict[str, str], limit: int) -> bytes:
    # The header isn't signed, and a proxy that inflates a body may leave it on.
    if not (body.startswith(_GZIP_MAGIC) and is_compressed(headers)):
        return body
    inflater = zlib.decompressobj(wbits=31)
    with suppress(zlib.error):
        content = inflater.decompress(body, limit + 1)
        if len(content) > limit:
            raise TooLarge(f"the body inflates to more than {limit} bytes")
        if inflater.eof and not inflater.unused_data:
            return content
    raise Malformed("not one whole gzip stream")


def document(content: bytes, headers: dict[str, str]) -> Any:
    """A form's `payload` field, if it holds a JSON object, is merged over the other fields."""
    # curl calls any body a form unless it is told otherwise.
    if not headers.get("content-type", "").lower().startswith(FORM) or _OPENS_AS_JSON.match(content):
        return parse_json(content)
    fields = grouped(form_fields(content))
    with suppress(Malformed):
        if isinstance(text := fields.get("payload"), str) and isinstance(inner := parse_json(text), dict):
            del fields["payload"]
            return fields | inner
    return fields


def form_fields(content: bytes) -> list[tuple[str, str]]:
    try:
        return parse_qsl(
            content.decode(), keep_blank_values=True, errors="strict", max_num_fields=MAX_FORM_FIELDS
        )
    except ValueError:
        raise Malformed(f"not a UTF-8 form of at most {MAX_FORM_FIELDS} fields") from None


def grouped(fields: Iterable[tuple[str, str]]) -> dict[str, Any]:
    """A form's fields as a dict. A name that is repeated gets a list."""
    values = defaultdict(list)
    for name, value in fields:
        values[name].append(value)
    return {name: each if len(each) > 1 else each[0] for name, each in values.items()}
