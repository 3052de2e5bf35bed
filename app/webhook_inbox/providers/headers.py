"""Which of a delivery's headers are stored and shown, going by their names."""

import re
from functools import lru_cache

_CREDENTIAL = re.compile(
    r"auth|cookie|sig|token|secret|hmac|credential|jwt|assertion|bearer|oidc|principal|[cx]srf"
    r"|pass(word|wd|phrase|code)|api-?key|(^|[-_])(pass|pwd|pin|otp|session)($|[-_])"
    # These keys name an event or a queue, and open nothing.
    r"|(?<!idempotency-)(?<!event-)(?<!routing-)(?<!partition-)keys?($|[-_](?!id$))"
)
# A proxy's copy of the URL has the query, where some senders put a token.
_URL = re.compile(r"^referer$|(original|forwarded|rewrite|request|unencoded)-(ur[il]|path|query)$")
_TRANSPORT = re.compile(r"accept.*|connection|content-length|expect|host|transfer-encoding")


def is_credential(header: str) -> bool:
    return bool(_CREDENTIAL.search(header.lower()))


@lru_cache(512)
def is_worth_keeping(header: str) -> bool:
    return not (is_credential(header) or _URL.search(header) or _TRANSPORT.fullmatch(header))
