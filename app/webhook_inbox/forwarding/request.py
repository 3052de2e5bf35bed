"""One request to a destination, and what came of it."""

import asyncio
import time
from contextlib import suppress
from email.utils import parsedate_to_datetime

import aiohttp
from yarl import URL

from webhook_inbox.forwarding.forward import AttemptResult
from webhook_inbox.text.safety import storable

MAX_EXCERPT_BYTES = 1000


def open_session() -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        # `limiter.py` caps the connections. Servers drop idle connections after as little as two seconds.
        connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=1.5),
        timeout=aiohttp.ClientTimeout(),
        cookie_jar=aiohttp.DummyCookieJar(),
        auto_decompress=False,
        headers={
            "user-agent": "webhook-inbox",
            "accept-encoding": "identity",
            "content-type": "application/json",
        },
    )


async def post(
    session: aiohttp.ClientSession, url: str, body: bytes, headers: dict[str, str], timeout: float
) -> AttemptResult:
    started, result = time.perf_counter(), AttemptResult()
    try:
        async with (
            asyncio.timeout(timeout),
            session.post(URL(url, encoded=True), data=body, headers=headers, allow_redirects=False) as reply,
        ):
            result.status = reply.status
            result.retry_after = _seconds(reply.headers.get("retry-after", ""))
            excerpt = (await reply.content.read(MAX_EXCERPT_BYTES)).decode(errors="replace")
            result.reply = storable(excerpt)
    except TimeoutError:
        result.error = f"Timeout: no answer within {timeout:g} s"
    except (aiohttp.ClientError, OSError, ValueError) as error:
        # Other errors' texts hold the URL, whose query may be a secret.
        cause = f": {error}" if isinstance(error, aiohttp.ClientConnectorError) else ""
        result.error = storable(f"{type(error).__name__}{cause}"[:300])
    if result.status is not None:
        # The status is the answer, whatever became of the body after it.
        advice = ": redirects aren't followed" if 300 <= result.status < 400 else ""
        result.error = None if 200 <= result.status < 300 else f"HTTP {result.status}{advice}"
    result.is_outage = result.status is None or result.status >= 500 or result.status in (408, 429)
    result.seconds = time.perf_counter() - started
    return result


def _seconds(retry_after: str) -> float | None:
    if retry_after.isascii() and retry_after.isdigit():
        return float(retry_after)
    with suppress(ValueError, OverflowError):
        return max(parsedate_to_datetime(retry_after).timestamp() - time.time(), 0)
    return None
