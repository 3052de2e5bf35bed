"""What an operator is shown of an exception that a handler raised."""

import os
from collections.abc import Iterable
from traceback import StackSummary, TracebackException

from webhook_inbox.forwarding.forward import Original
from webhook_inbox.providers.source import Source
from webhook_inbox.text.safety import storable
from webhook_inbox.text.scrubbing import Scrubber
from webhook_inbox.worker.event import Decision

_MAX_ERROR = 2000
_MAX_TRACEBACK = 16_000
_OUR_FOLDER = os.path.dirname(os.path.dirname(__file__)) + os.sep


def scrubber_for(
    source: Source, original: Original, position: int | None, secrets: Iterable[str]
) -> Scrubber:
    # The handler may have changed its payload. Of a batch's item, it got a copy.
    payloads = source.payloads(original.body, original.headers) if position is None else original.payloads
    return source.redact.scrubber(payloads, position, original.headers, secrets)


def summarize(message: str, scrub: Scrubber) -> str:
    return storable(scrub(message[:_MAX_ERROR])[:_MAX_ERROR])


def describe_failure(
    error: BaseException, scrub: Scrubber, stack: StackSummary | None = None
) -> tuple[str, str]:
    """Its summary and its traceback, both fit to store. `stack` replaces the error's own."""
    report = TracebackException.from_exception(error)
    frames = stack or report.stack
    # Our own frames, and those that lead to them, would bury the handler's.
    first = next((index for index, frame in enumerate(frames) if frame.filename.startswith(_OUR_FOLDER)), 0)
    report.stack[:] = [frame for frame in frames[first:] if not frame.filename.startswith(_OUR_FOLDER)]
    summary = str(error) if isinstance(error, Decision) else "".join(report.format_exception_only()).strip()
    # The dots tell the scrubber where a value may have been cut.
    parts = (part if len(part) <= _MAX_ERROR else part[:_MAX_ERROR] + "...\n" for part in report.format())
    traceback = scrub("".join(parts)[-2 * _MAX_TRACEBACK :])[-_MAX_TRACEBACK:]
    return summarize(summary, scrub), storable(traceback)
