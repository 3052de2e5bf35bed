"""An `after_commit` function can take its process down, and every call that was running beside it.

So each such crash is counted against all of those calls. One that keeps being in crashes runs alone,
where the next crash can only be its own.
"""

import asyncio
import signal
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from sqlalchemy import Text, bindparam, select, update

from webhook_inbox.forwarding.records import ADD_ATTEMPTS
from webhook_inbox.storage.database import Database
from webhook_inbox.storage.sql import in_ids, integers, rows
from webhook_inbox.storage.tables import outbox

_PUBLISHED = (
    in_ids(outbox.c.event, bindparam("events", type_=Text))
    & (outbox.c.destination == bindparam("to"))
    & outbox.c.published
)
_CRASHED = select(outbox.c.event, outbox.c.claim, outbox.c.crashes).where(
    _PUBLISHED, outbox.c.claim.is_not(None) | (outbox.c.crashes > 0)
)
# A row that is published with a claim still on it was never recorded by the worker that had it.
_COUNT = (
    update(outbox)
    .where(_PUBLISHED, outbox.c.claim.is_not(None))
    .values(claim=None, crashes=outbox.c.crashes + 1)
    .returning(outbox.c.event, outbox.c.crashes)
)
_INTERRUPTED = {
    "result": "interrupted",
    "error": "its worker died, or lost the database, while running it",
    "duration_ms": 0,
}


def count(database: Database, name: str, events: Sequence[int]) -> dict[int, int]:
    """Records the crashes that these calls were last in. Returns the totals of those that have any."""
    parameters = {"events": integers(events), "to": name}
    with database.read_briefly() as connection:
        found = connection.execute(_CRASHED, parameters).all()
    totals = {row.event: row.crashes for row in found}
    if any(row.claim is not None for row in found):
        with database.write_briefly() as connection:
            counted = {row.event: row.crashes for row in connection.execute(_COUNT, parameters)}
            attempts = [_INTERRUPTED | {"event": event, "destination": name} for event in counted]
            connection.execute(ADD_ATTEMPTS, rows(attempts))
        totals |= counted
    return totals


class Isolation:
    """Lets a process's calls run together, or one of them alone. They take turns in order of arrival."""

    def __init__(self, max_crashes: int) -> None:
        # At least two, since a call's first crash may be a neighbour's doing.
        self.dead_at = max(max_crashes, 2)
        # Most single crashes are a killed worker, and running all its calls one by one would be slow.
        self._alone_at = min(2, self.dead_at - 1)
        self._entry = asyncio.Lock()
        self._running = 0
        self._idle = asyncio.Event()

    def is_suspect(self, crashes: int) -> bool:
        return self._alone_at <= crashes < self.dead_at

    @asynccontextmanager
    async def together(self) -> AsyncIterator[None]:
        async with self._entry:
            self._running += 1
            self._idle.clear()
        try:
            yield
        finally:
            self._running -= 1
            if not self._running:
                self._idle.set()

    @asynccontextmanager
    async def alone(self) -> AsyncIterator[None]:
        async with self._entry:
            if self._running:
                await self._idle.wait()
            yield


async def exit_if_frozen(seconds: float) -> None:
    """Has the kernel end this process if it computes for so long without giving this task a turn.

    A call that never releases the GIL, such as a runaway regular expression, can't be stopped from Python.
    """
    try:
        while True:
            signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
            await asyncio.sleep(0.25)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
