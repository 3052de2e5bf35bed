"""Takes the URL's path and query out of a reply. They may hold a secret, and a 404 often repeats them."""

import re
from functools import cache
from urllib.parse import unquote, urlsplit

from webhook_inbox.providers.redaction import REDACTED

# A shorter piece of the URL would be found in replies by chance.
_SHORTEST_PIECE = 12


def redact_url(reply: str, url: str) -> str:
    pattern = _secrets(url)
    return pattern.sub(REDACTED, reply) if pattern else reply


@cache
def _secrets(url: str) -> re.Pattern[str] | None:
    parts = urlsplit(url)
    # The pieces are for a reply that escapes the slashes or the ampersands.
    pieces = [
        piece for piece in re.split("[/&=]", f"{parts.path}/{parts.query}") if len(piece) >= _SHORTEST_PIECE
    ]
    texts = {
        form for text in (parts.path.rstrip("/"), parts.query, *pieces) for form in (text, unquote(text))
    }
    longest_first = sorted(texts - {""}, key=len, reverse=True)
    return re.compile(f"(?:{'|'.join(map(re.escape, longest_first))})(?![a-z])") if longest_first else None
