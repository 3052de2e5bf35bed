"""Keeps a worker from running while the database has other names than its inbox.toml."""

import time
from collections.abc import Sequence

from sqlalchemy import select

from webhook_inbox.config.errors import ConfigError
from webhook_inbox.config.file import Config
from webhook_inbox.renames import record, sources, startup
from webhook_inbox.storage import outbox
from webhook_inbox.storage.database import Busy, Database, describe, lock_key
from webhook_inbox.storage.sql import in_ids, integers
from webhook_inbox.storage.tables import events
from webhook_inbox.telemetry.log import log

# Only so that messages aren't wasted. What makes an older worker safe is the condition in `outbox.claim`.
_RECHECK_SECONDS = 1
# Before a message is handed back, so that a worker that can take none isn't offered them in a tight loop.
_PAUSE_SECONDS = 0.2


class RenameGuard:
    def __init__(self, database: Database, config: Config) -> None:
        self._database = database
        self._config = config
        self._checked_at = float("-inf")
        self._is_ready = False
        # The record under which this configuration was refused.
        self._refused: record.Record | None = None
        # By old name, the sources that a web process may still be storing under it.
        self._new_names: dict[str, str] = {}

    def admits(self, ids: Sequence[int], destination: str = "") -> bool:
        """Whether the worker may claim a message's rows. If not, they are published again."""
        try:
            if time.monotonic() > self._checked_at + _RECHECK_SECONDS:
                self._check()
            if not self._is_ready:
                time.sleep(_PAUSE_SECONDS)
                with self._database.write_briefly() as connection:
                    outbox.decline(connection, ids, destination)
            elif self._new_names and not destination:
                self._move_late_events(ids)
        except Exception as error:
            log("error", role="worker", error=describe(error), events=len(ids))
            return False
        return self._is_ready

    def _check(self) -> None:
        with self._database.connect() as connection:
            stored = record.read(connection)
        if not (self._is_ready and stored.generation == self._database.generation):
            self._is_ready = False
            if stored != self._refused:
                self._prepare(stored)
        self._checked_at = time.monotonic()

    def _prepare(self, stored: record.Record) -> None:
        try:
            startup.prepare(self._database, self._config)
        except (ConfigError, Busy) as error:
            self._refused = stored if isinstance(error, ConfigError) else None
            log("error", role="worker", error=f"this worker runs nothing: {error}")
            return
        self._is_ready = True
        with self._database.connect() as connection:
            known = {each.source for each in record.read(connection).entries}
        self._new_names = {
            old: name
            for name, source in self._config.sources.items()
            for old in source.settings.renamed_from or ()
            if old not in known
        }

    def _move_late_events(self, ids: Sequence[int]) -> None:
        listed = in_ids(events.c.id, integers(ids))
        with self._database.connect() as connection:
            names = set(connection.scalars(select(events.c.source).where(listed).distinct()))
        for old in sorted(names & self._new_names.keys()):
            with self._database.write() as connection:
                self._database.wait_for_locks(connection, {lock_key("renames")})
                sources.move_events(connection, old, self._new_names[old], listed)
                sources.move_fingerprints(connection, old, self._new_names[old])
