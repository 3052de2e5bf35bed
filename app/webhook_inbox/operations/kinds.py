"""Events and forwards are listed, replayed and discarded alike. This is all that differs."""

from collections.abc import Callable, Sequence
from typing import Literal

from sqlalchemy import ColumnElement

from webhook_inbox.inbox import Inbox
from webhook_inbox.operations import actions, events, forwards, stored_errors
from webhook_inbox.operations.events import Record
from webhook_inbox.operations.selection import ForwardSelection, Selection
from webhook_inbox.storage.database import Database

Verb = Literal["replay", "discard"]


def read(inbox: Inbox, selection: Selection, ids: Sequence[int]) -> list[Record]:
    as_stored = forwards.records if isinstance(selection, ForwardSelection) else events.receipts
    return stored_errors.scrub_list(inbox, as_stored(inbox.database, ids))


def eligible(selection: Selection, verb: Verb) -> ColumnElement[bool]:
    module = forwards if isinstance(selection, ForwardSelection) else actions
    condition: ColumnElement[bool] = module.REPLAYABLE if verb == "replay" else module.DISCARDABLE
    return condition


def action(
    database: Database, selection: Selection, verb: Verb, operator: str, force: bool = False
) -> Callable[[Sequence[int]], int]:
    """A function that replays or discards rows by their IDs, and returns how many it acted on."""
    if isinstance(selection, ForwardSelection):
        act = forwards.replay if verb == "replay" else forwards.discard
        return lambda ids: act(database, ids, operator)
    if verb == "replay":
        return lambda ids: actions.replay(database, ids, operator, force=force)
    return lambda ids: actions.discard(database, ids, operator)
