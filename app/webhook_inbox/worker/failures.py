"""What an operator is shown of an exception that a handler raised."""

import os
from traceback import StackSummary, TracebackException

from webhook_inbox.text.safety import storable
from webhook_inbox.worker.event import Decision

MAX_ERROR = 2000
_MAX_TRACEBACK = 16_000
_OUR_FOLDER = os.path.dirname(os.path.dirname(__file__)) + os.sep


def describe_failure(error: BaseException, stack: StackSummary | None = None) -> tuple[str, str]:
    """Its summary and its traceback, both fit to store. `stack` replaces the error's own."""
    report = TracebackException.from_exception(error)
    frames = stack or report.stack
    # Our own frames, and those that lead to them, would bury the handler's.
    first = next((index for index, frame in enumerate(frames) if frame.filename.startswith(_OUR_FOLDER)), 0)
    report.stack[:] = [frame for frame in frames[first:] if not frame.filename.startswith(_OUR_FOLDER)]
    summary = str(error) if isinstance(error, Decision) else "".join(report.format_exception_only()).strip()
    traceback = "".join(line[:MAX_ERROR] for line in report.format())[-_MAX_TRACEBACK:]
    return storable(summary[:MAX_ERROR]), storable(traceback)
