"""Moves what a handler has done for one source, and has still to do, to its new name."""

from sqlalchemy import Connection, case, delete, func, update

from webhook_inbox.config.file import Config
from webhook_inbox.renames import rows
from webhook_inbox.renames.record import Rename
from webhook_inbox.storage.tables import (
    FORWARD_CHANNEL,
    events,
    firsts,
    forward_attempts,
    forwards,
    outbox,
    pauses,
)

_FORWARD_KEY = forwards.c.event, forwards.c.destination


def move(connection: Connection, config: Config, rename: Rename) -> None:
    source, old, new = rename.source, rename.old, rename.new
    rows.rename(connection, firsts.c.handler, old, new, firsts.c.source == source)
    for column in (events.c.handled, events.c.passed_over):
        padded = " " + column + " "
        # Not LIKE, which SQLite matches in any letter case.
        has_old, has_new = (func.replace(padded, f" {name} ", "") != padded for name in (old, new))
        renamed = func.trim(func.replace(padded, f" {old} ", case((has_new, " "), else_=f" {new} ")))
        connection.execute(update(events).where(events.c.source == source, has_old).values({column: renamed}))
    _move_forwards(connection, source, old, new)
    rows.copy_pause(connection, FORWARD_CHANNEL + old, FORWARD_CHANNEL + new)
    if old not in config.settings.handlers:
        connection.execute(delete(pauses).filter_by(channel=FORWARD_CHANNEL + old))


def _move_forwards(connection: Connection, source: str, old: str, new: str) -> None:
    ours = rows.source_of(forwards.c.event) == source
    rows.keep_webhook_ids(connection, forwards.c.destination == old, ours)
    # An event that has a forward under both names keeps only the new name's.
    doubled = rows.lookup(forwards.c.id, forwards.c.event == outbox.c.event, forwards.c.destination == new)
    queued = (outbox.c.destination == old) & (rows.source_of(outbox.c.event) == source)
    connection.execute(delete(outbox).where(queued, doubled.is_not(None)))
    connection.execute(update(outbox).where(queued).values(destination=new, channel=FORWARD_CHANNEL + new))
    rows.rename(connection, forwards.c.destination, old, new, ours, key=_FORWARD_KEY)
    connection.execute(
        update(forward_attempts)
        .where(forward_attempts.c.destination == old, rows.source_of(forward_attempts.c.event) == source)
        .values(destination=new)
    )
