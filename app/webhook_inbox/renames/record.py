"""The database's record of the names in inbox.toml, which the next configuration is compared with."""

import hashlib
from typing import Literal

import msgspec
from msgspec import Struct
from sqlalchemy import Connection, select
from sqlalchemy.dialects.postgresql import insert

from webhook_inbox.config.file import Config
from webhook_inbox.storage.tables import names

Kind = Literal["source", "handler", "lifecycle"]
# A kind, a source and a name. A handler with several sources has a key for each.
Key = tuple[Kind, str, str]


class Entry(Struct, frozen=True):
    """A source, or one of its handlers or lifecycles. What isn't known about it is None."""

    kind: Kind
    source: str
    name: str
    # A source's provider, a handler's trigger, or a digest of how a lifecycle reads events.
    behavior: str | None = None
    # A digest of where a source's keys are, of a handler's function or URL, or of a lifecycle's `resource`.
    target: str | None = None
    # As written. An empty list says that it is new.
    renamed_from: list[str] | None = None
    # Old names that have been dealt with. Whatever has one of them later is unrelated.
    former_names: frozenset[str] = frozenset()
    is_removed: bool = False

    @property
    def key(self) -> Key:
        return self.kind, self.source, self.name


class Rename(Struct, frozen=True):
    kind: Kind
    # By its new name.
    source: str
    old: str
    new: str
    # False if a lifecycle reads events just as it did, so that only its name changes.
    needs_rereading: bool = False

    def __str__(self) -> str:
        of = "" if self.kind == "source" else f" of {self.source}"
        change = "has a new resource" if self.old == self.new else f"is renamed to {self.new}"
        return f"the {self.kind} {self.old}{of} {change}"


class Record(Struct, frozen=True):
    entries: list[Entry] = []
    # Of the configuration that started last, and of the one that the latest renames replaced.
    digest: str = ""
    replaced_digest: str = ""
    # Grows with each set of renames. A worker that knows only an earlier one can claim nothing.
    generation: int = 0
    # Renames whose rows haven't all moved yet. No worker runs until they have.
    unfinished: list[Rename] = []


def read(connection: Connection) -> Record:
    stored = connection.scalar(select(names.c.record))
    return msgspec.json.decode(stored, type=Record) if stored else Record()


def save(connection: Connection, record: Record) -> None:
    values = {"generation": record.generation, "record": msgspec.json.encode(record).decode()}
    connection.execute(
        insert(names).values(id=1, **values).on_conflict_do_update(index_elements=["id"], set_=values)
    )


def entries_of(config: Config) -> list[Entry]:
    entries = []
    for name, source in config.sources.items():
        keys = digest([key.env or key.file for key in source.settings.keys])
        entries.append(Entry("source", name, name, source.provider, keys, source.settings.renamed_from))
        for key, each in source.lifecycles.items():
            paths = (
                each.resource,
                each.when,
                each.state,
                each.attempt,
                each.sequence,
                each.occurred_at,
            )
            resource, *others = (path and path.expression for path in paths)
            behavior = digest([each.events.patterns, others])
            entries.append(Entry("lifecycle", name, key, behavior, digest(resource), each.renamed_from))
    for name, handler in config.settings.handlers.items():
        target = digest(handler.call or handler.forward)
        entries += [
            Entry("handler", source, name, handler.on, target, handler.renamed_from)
            for source in handler.sources
        ]
    return entries


def digest(value: object) -> str:
    """A destination's URL may hold a secret, so the record keeps only enough to compare it."""
    return hashlib.sha256(msgspec.json.encode(value)).hexdigest()[:16]
