"""A selection's events or forwards: a page at a time, all of them, or as they arrive."""

import time
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import islice

from sqlalchemy import select

from webhook_inbox.inbox import Inbox
from webhook_inbox.operations import kinds, scan, stored_errors
from webhook_inbox.operations.events import Record, receipts
from webhook_inbox.operations.payloads import containing
from webhook_inbox.operations.selection import Selection, newest_id
from webhook_inbox.storage.tables import Status

# After this long, a page that isn't full is given as it is, with a cursor to search on from.
PATIENCE = 0.1
_STEP = 250
_MOST_BODIES = 2000
_QUICK_STEP = 0.02
_POLL_SECONDS = 0.25
# How long `follow` waits for a worker, so that it can tell an event's outcome.
_SETTLE_SECONDS = 2


@dataclass
class Page:
    records: list[Record] = field(default_factory=list)
    # The greatest row ID that hasn't been looked at, if any is left.
    next_cursor: int | None = None
    # When the search stopped before the page was full: how far back it had come.
    searched_to: datetime | None = None
    # Events whose payloads were too large to be searched.
    unsearched: int = 0


def page(
    inbox: Inbox,
    selection: Selection,
    limit: int,
    cursor: int | None = None,
    text: str | None = None,
    largest: int | None = None,
) -> Page:
    """A page of the newest matches, found in bounded time. `text` is sought in bodies up to `largest`."""
    database, deadline = inbox.database, time.monotonic() + PATIENCE
    span = scan.span_of(database, selection, scan.EVERYTHING if cursor is None else scan.Span(last=cursor))
    result, found = Page(), []
    # One more than asked for tells whether there is another page.
    for row, is_match, rest in _search(inbox, selection, span, limit + 1, text, largest):
        found += [row] if is_match else []
        result.unsearched += is_match is None
        if len(found) > limit:
            result.next_cursor = found[limit]
            break
        if rest and time.monotonic() > deadline:
            result.next_cursor, result.searched_to = rest.last, _arrival(inbox, selection, rest.last)
            break
    result.records = kinds.read(inbox, selection, found[:limit])
    return result


def _search(
    inbox: Inbox, selection: Selection, span: scan.Span, most: int, text: str | None, largest: int | None
) -> Iterator[tuple[int, bool | None, scan.Span | None]]:
    """A row, whether it matches, and what is left if the search could stop there. Row 0 ends a step."""
    while span:
        began = time.monotonic()
        ids, rest = next(scan.steps(inbox.database, selection, span, most))
        if text:
            for row, is_match in containing(inbox, ids, text, largest):
                yield row, is_match, scan.Span(span.first, row - 1)
            # Bodies differ a thousandfold in size, so a step grows only while steps are quick.
            most = min(2 * most, _MOST_BODIES) if time.monotonic() - began < _QUICK_STEP else most
        else:
            yield from ((row, True, None) for row in ids)
        yield 0, False, (span := rest)


def _arrival(inbox: Inbox, selection: Selection, row: int) -> datetime | None:
    key = selection.table.c.id
    query = select(selection.arrival).where(key > row).order_by(key).limit(1)
    with inbox.database.connect() as connection:
        arrival: datetime | None = connection.scalar(query)
    return arrival


def every(
    inbox: Inbox,
    selection: Selection,
    text: str | None = None,
    limit: int | None = None,
    *,
    oldest_first: bool = False,
) -> Iterator[list[Record]]:
    """Every match, in pages and in constant memory. Events that arrive meanwhile are left out."""
    database, wanted = inbox.database, limit or scan.EVERYTHING.last
    span, most = scan.span_of(database, selection), _MOST_BODIES if text else min(wanted, _STEP)
    for ids, _ in scan.steps(database, selection, span, most, oldest_first=oldest_first):
        matching = (
            (row for row, is_match in containing(inbox, ids, text, None) if is_match) if text else iter(ids)
        )
        while some := list(islice(matching, min(wanted, _STEP))):
            if found := kinds.read(inbox, selection, some):
                yield found
            wanted -= len(some)
        if not wanted:
            return


def follow(inbox: Inbox, selection: Selection, backlog: int) -> Iterator[list[Record]]:
    """The last `backlog` events, then each new one, for ever."""
    database = inbox.database
    # IDs are committed out of order, so the recent ones are looked at again until none can be missing.
    marks = deque([(time.monotonic(), start := newest_id(database))])
    if backlog:
        recent = [event for found in every(inbox, selection, limit=backlog) for event in found]
        yield [event for event in reversed(recent) if event["id"] <= start]
    given: set[int] = set()
    while True:
        marks.append((time.monotonic(), newest_id(database)))
        span = scan.Span(marks[0][1] + 1, marks[-1][1])
        for ids, _ in scan.steps(database, selection, span, 10 * _STEP, oldest_first=True):
            new = receipts(database, [event for event in ids if event not in given])
            if ready := [event for event in new if _is_settled(event)]:
                given.update(event["id"] for event in ready)
                yield stored_errors.scrub_list(inbox, ready)
        while len(marks) > 1 and marks[-1][0] - marks[1][0] > scan.DISORDER.total_seconds():
            marks.popleft()
        given = {event for event in given if event > marks[0][1]}
        time.sleep(_POLL_SECONDS)


def _is_settled(event: Record) -> bool:
    age = (datetime.now(UTC) - event["received_at"]).total_seconds()
    return bool(event["status"] != Status.RECEIVED or abs(age) > _SETTLE_SECONDS)
