"""Reads a request's parts from a WSGI environment. Django's `request.META` has that form under ASGI too."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any


def headers(environ: Mapping[str, Any]) -> dict[str, str]:
    return {name: environ[key] for key, name in _header_keys(tuple(environ))}


@lru_cache(16)
def _header_keys(keys: tuple[str, ...]) -> list[tuple[str, str]]:
    """Cached, since a provider sends the same headers every time."""
    return [
        (key, key.removeprefix("HTTP_").replace("_", "-"))
        for key in keys
        if key.startswith("HTTP_") or key in ("CONTENT_TYPE", "CONTENT_LENGTH")
    ]


def content_length(environ: Mapping[str, Any]) -> int | None:
    """None if the body is chunked, or has no valid length."""
    text = environ.get("CONTENT_LENGTH") or ""
    is_chunked = "HTTP_TRANSFER_ENCODING" in environ
    return int(text) if text.isdecimal() and len(text) < 20 and not is_chunked else None
