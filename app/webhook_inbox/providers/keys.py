"""A source's keys, and the ways that keys and signatures are written."""

import base64
from dataclasses import dataclass, field
from datetime import datetime

from webhook_inbox.providers.profile import Encoding


@dataclass(frozen=True)
class Key:
    id: str
    expires: datetime | None = None
    # A secret or a public key. None if it wasn't read.
    text: str | None = field(default=None, repr=False)

    def has_expired(self, now: float) -> bool:
        return self.expires is not None and now >= self.expires.timestamp()


def decode(text: str, encoding: Encoding) -> bytes:
    """Raises ValueError, without quoting the text."""
    try:
        if encoding == "base64":
            return base64.b64decode(text + "=" * (-len(text) % 4), validate=True)
        return bytes.fromhex(text) if encoding == "hex" else text.encode(errors="surrogateescape")
    except ValueError:
        raise ValueError(f"it is not {encoding}") from None


def encode(data: bytes, encoding: Encoding) -> str:
    return base64.b64encode(data).decode() if encoding == "base64" else data.hex()


def decode_key(text: str, encoding: Encoding, prefix: str = "") -> bytes:
    material = text.encode() if text.startswith("-----BEGIN") else decode(text.removeprefix(prefix), encoding)
    if not material:
        raise ValueError("it is empty")
    return material
