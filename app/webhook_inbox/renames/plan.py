"""Compares inbox.toml with the database: which renames to carry out, and which changes to refuse."""

from msgspec.structs import replace
from sqlalchemy import Connection, select

from webhook_inbox.config.file import Config
from webhook_inbox.renames import rereading
from webhook_inbox.renames.record import Entry, Key, Kind, Record, Rename, digest, entries_of
from webhook_inbox.storage.tables import events, firsts


class Plan:
    """Making one changes nothing. It reads whole tables, so make it only if the names have changed."""

    def __init__(self, connection: Connection, config: Config, record: Record) -> None:
        # Sources come first, since the others are found under their source's new name.
        self.renames: list[Rename] = []
        # Each names a change that could repeat an effect, and how to declare it.
        self.refusals: list[str] = []
        self._connection = connection
        self._config = config
        self._previous = record
        self._entries = entries_of(config)
        self._current = {each.key: each for each in self._entries}
        self._known = {each.key: each for each in record.entries}
        # What has rows: a handler that has run, a lifecycle that has ranked, a source that has events.
        self._used: set[Key] = set()
        # The handlers and lifecycles that have `first` marks.
        self._marked: set[Key] = set()
        self._survey()
        self._plan_names("source")
        self._plan_names("handler")
        for source in config.sources:
            self._plan_lifecycles(source)
        if digest(self._entries) == record.replaced_digest and not self.renames and not self.refusals:
            self.refusals.append(
                "this inbox.toml is from before the latest rename. Use the newer one, or undo the rename "
                "with renamed_from."
            )

    @property
    def record(self) -> Record:
        """What to store before the renames begin."""
        removed = [
            replace(each, is_removed=True) for key, each in self._known.items() if key not in self._current
        ]
        record = replace(
            self._previous, entries=[*self._current.values(), *removed], digest=digest(self._entries)
        )
        if not self.renames:
            return record
        return replace(
            record,
            replaced_digest=self._previous.digest,
            generation=record.generation + 1,
            unfinished=self.renames,
        )

    def _survey(self) -> None:
        for source, lifecycle, handler in self._connection.execute(
            select(firsts.c.source, firsts.c.lifecycle, firsts.c.handler).distinct()
        ):
            self._marked |= {("lifecycle", source, lifecycle), ("handler", source, handler)}
        self._used |= self._marked
        # A web process may have stored events under a name before any worker has seen it.
        stored = set()
        for source, lifecycle, handled in self._connection.execute(
            select(events.c.source, events.c.lifecycle, events.c.handled).distinct()
        ):
            stored.add(source)
            self._used |= {("handler", source, name) for name in (handled or "").split()}
            self._used |= {("lifecycle", source, lifecycle)} if lifecycle else set()
        self._used |= {("source", source, source) for _, source, _ in self._used}
        if not self._previous.digest:
            # An earlier release kept no record, so the rows are all there is to go by.
            for key in sorted(self._used):
                is_first = key[0] == "handler" and key in self._marked
                self._known[key] = Entry(*key, behavior="first" if is_first else None)
        self._used |= {("source", source, source) for source in stored}

    def _plan_names(self, kind: Kind) -> None:
        entries = [each for each in self._entries if each.kind == kind]
        added = [each for each in entries if each.key not in self._known]
        for entry in entries:
            for old in self._take_old_names(entry):
                key = _key(entry, old)
                if key not in self._current:
                    self._rename(entry, key)
                elif key in self._used:
                    self.refusals.append(
                        f"{_table(entry)}.renamed_from: the {kind} {old!r} is still in the file. Remove it; "
                        "its name is free again once the rename has been carried out."
                    )
        gone = [each for key, each in self._known.items() if each.kind == kind and key not in self._current]
        for entry in added:
            is_renamed = any((each.kind, each.source, each.new) == entry.key for each in self.renames)
            suspects = [each.name for each in gone if not is_renamed and self._may_be(entry, each)]
            if suspects:
                self.refusals.append(_undeclared(entry, suspects))
        # Once each, although a handler has an entry for each of its sources.
        self.refusals = list(dict.fromkeys(self.refusals))

    def _take_old_names(self, entry: Entry) -> list[str]:
        """The names in `renamed_from` that haven't been dealt with. From now on they have."""
        names = [name for name in entry.renamed_from or () if name != entry.name]
        # Of a chain, only the last name has rows. An earlier one may be another's by now.
        holders = [self._known.get(_key(entry, name)) for name in [entry.name, *names]]
        former = {each.name: each.former_names for each in holders if each}
        own = former.pop(entry.name, frozenset())
        inherited = frozenset().union(*(each for name, each in former.items() if name not in own))
        self._current[entry.key] = replace(entry, former_names=(own | inherited | {*names}) - {entry.name})
        return [name for name in names if name not in own | inherited]

    def _rename(self, entry: Entry, old: Key) -> None:
        if old not in self._known and old not in self._used:
            return
        self.renames.append(Rename(entry.kind, entry.source, old[2], entry.name))
        self._known.pop(old, None)

        def moved(key: Key) -> Key:
            if key == old:
                return entry.key
            return (key[0], entry.name, key[2]) if entry.kind == "source" and key[1] == old[1] else key

        self._used, self._marked = set(map(moved, self._used)), set(map(moved, self._marked))
        for key in [key for key in self._known if moved(key) != key]:
            self._known.setdefault(moved(key), replace(self._known.pop(key), source=entry.name))

    def _may_be(self, entry: Entry, gone: Entry) -> bool:
        """Whether a name that has been added may be one that is gone, and repeat what that did."""
        if entry.kind == "handler" and entry.source != gone.source:
            return False
        if entry.name in gone.former_names and not gone.is_removed:
            # A rollback, or an old worker. The renamed one may be running even if it has no rows yet.
            return True
        if entry.renamed_from == []:
            return False
        if entry.kind == "source":
            has_run = any(key[:2] == ("handler", gone.name) for key in self._used)
            would_run = any(key[:2] == ("handler", entry.name) for key in self._current)
            if not (has_run and would_run and gone.behavior in (None, entry.behavior)):
                return False
        elif gone.key not in self._used:
            return False
        if gone.target == entry.target:
            return True
        if gone.behavior is None:
            # Without a record, only a `first` handler's trigger is known.
            return not gone.is_removed and entry.behavior != "first"
        return not gone.is_removed and gone.behavior == entry.behavior

    def _plan_lifecycles(self, source: str) -> None:
        takeovers = self._takeovers(source)
        carried = set()
        for entry in [each for each in self._entries if each.key[:2] == ("lifecycle", source)]:
            fresh = self._take_old_names(entry)
            for old in entry.renamed_from or ():
                key = _key(entry, old)
                if (old, entry.name) in takeovers or (old in fresh and key in self._known):
                    was = self._known.get(key)
                    is_alike = was and _is_alike(was, entry) and entry.key not in self._known
                    needs_rereading = not is_alike or key in self._current
                    self.renames.append(Rename("lifecycle", source, old, entry.name, needs_rereading))
                    carried.add((old, entry.name))
                    if needs_rereading:
                        self._refuse_to_lose_marks(entry, old)
        for old, new in sorted(takeovers - carried):
            entry = self._current["lifecycle", source, new]
            was = self._known.get(entry.key)
            # One that was left in the file speaks for the change that it was written for, and no other.
            is_declared_new = entry.renamed_from == [] and not (old == new and was and was.renamed_from == [])
            if not is_declared_new and self._has_effects(source, new):
                self.refusals.append(_taken_over(entry, old))
        for old, _ in carried:
            self._known.pop(("lifecycle", source, old), None)

    def _refuse_to_lose_marks(self, entry: Entry, old: str) -> None:
        """If resources get other IDs, a mark can follow only where a stored body gives the new one."""
        changes = rereading.id_changes(self._sample(entry.source), old, entry.name)
        was = self._known.get(_key(entry, old))
        if changes != {True} and (changes or not was or was.target == entry.target):
            return
        if count := rereading.count_marks_without_bodies(
            self._connection, self._stored_as(entry.source), old
        ):
            self.refusals.append(
                f"{_table(entry)}: its resources get new IDs, and {count} of the `first` marks of {old!r} "
                "have no stored body to read theirs from, so those could be fulfilled again. Keep the old "
                "`resource`. If they will get no more events, delete their rows from webhook_firsts."
            )

    def _stored_as(self, source: str) -> list[str]:
        return [source, *(r.old for r in self.renames if r.kind == "source" and r.new == source)]

    def _sample(self, source: str) -> list[rereading.RereadEvent]:
        return list(rereading.sample(self._connection, self._config.sources[source], self._stored_as(source)))

    def _takeovers(self, source: str) -> set[tuple[str, str]]:
        """Pairs of a lifecycle that ranked some events, and one that has them as other resources now."""
        names = {key[2] for key in [*self._current, *self._known] if key[:2] == ("lifecycle", source)}
        changed = {name for name in names if self._has_changed(("lifecycle", source, name))}
        if not changed:
            return set()
        sample = self._sample(source)
        pairs = {
            (each.old_lifecycle, each.lifecycle)
            for each in sample
            if each.lifecycle and (each.lifecycle != each.old_lifecycle or each.has_new_id)
        }
        for old in names:
            its_events = [each for each in sample if each.old_lifecycle == old]
            was = self._known.get(("lifecycle", source, old))
            if was is None or was.key not in self._used:
                continue
            # Marks outlive the bodies, and the receipts, that would tell.
            if was.target and was.key in self._current and not any(each.ranked for each in its_events):
                pairs.add((old, old))
            if not its_events:
                pairs |= {(old, new) for new in self._newcomers(source, old)}
        return {
            (old, new)
            for old, new in pairs
            if changed & {old, new} and (old != new or self._may_have_new_resource(source, new))
        }

    def _newcomers(self, source: str, old: str) -> list[str]:
        """The new lifecycles that may take the events of this one, going by their event types alone."""
        lifecycles = self._config.sources[source].lifecycles
        added = [name for name in lifecycles if ("lifecycle", source, name) not in self._known]
        if old not in lifecycles:
            return added
        ahead, types = list(lifecycles)[: list(lifecycles).index(old)], lifecycles[old].events
        return [
            name
            for name in added
            if name in ahead
            and (
                any(pattern in types for pattern in lifecycles[name].events.patterns)
                or any(pattern in lifecycles[name].events for pattern in types.patterns)
            )
        ]

    def _has_changed(self, key: Key) -> bool:
        was, entry = self._known.get(key), self._current.get(key)
        if was is None or was.is_removed:
            return entry is not None
        return entry is None or not _is_alike(was, entry)

    def _may_have_new_resource(self, source: str, name: str) -> bool:
        was = self._known.get(("lifecycle", source, name))
        return was is None or was.target != self._current["lifecycle", source, name].target

    def _has_effects(self, source: str, name: str) -> bool:
        """Whether a handler that has run goes by this lifecycle's resources."""
        lifecycle = self._config.sources[source].lifecycles[name]
        return any(
            ("handler", source, key) in self._used
            and source in handler.sources
            and handler.on != "event"
            and name in (handler.lifecycles or [name])
            and (handler.states is None or any(map(lifecycle.states_named, handler.states)))
            for key, handler in self._config.settings.handlers.items()
        )


def _key(entry: Entry, name: str) -> Key:
    """The key that the entry would have under another name."""
    return entry.kind, name if entry.kind == "source" else entry.source, name


def _is_alike(one: Entry, other: Entry) -> bool:
    return (one.behavior, one.target) == (other.behavior, other.target)


def _table(entry: Entry) -> str:
    if entry.kind == "lifecycle":
        return f"sources.{entry.source}.lifecycles.{entry.name}"
    return f"{entry.kind}s.{entry.name}"


def _undeclared(entry: Entry, suspects: list[str]) -> str:
    gone = " and ".join(map(repr, suspects)) + (" are" if len(suspects) > 1 else " is")
    return (
        f"{_table(entry)}: the {entry.kind} {entry.name!r} is new and {gone} gone, so what has run could run "
        f'again. If it was renamed, add renamed_from = "{suspects[0]}". If it really is new, add '
        "renamed_from = []."
    )


def _taken_over(entry: Entry, old: str) -> str:
    if old == entry.name:
        problem = f"the lifecycle {old!r} has a different `resource`"
        fresh = "give it a new name" if entry.renamed_from == [] else "add renamed_from = []"
    else:
        problem = f"the lifecycle {entry.name!r} now takes events that {old!r} has ranked"
        fresh = "add renamed_from = []"
    return (
        f"{_table(entry)}: {problem}, so what has run could run again. To carry over its states and `first` "
        f'marks, add renamed_from = "{old}". If its resources really are new, {fresh}.'
    )
