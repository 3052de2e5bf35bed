"""A lifecycle: which events it covers, how to read a state from them, and how states rank."""

import re
import zlib
from collections.abc import Callable
from datetime import datetime
from functools import cached_property
from typing import Any, Self, TypeVar

from msgspec import Struct
from pydantic import Field, field_validator, model_validator

from webhook_inbox.text.documents import Malformed, parse_time
from webhook_inbox.text.queries import Path
from webhook_inbox.text.safety import as_name
from webhook_inbox.text.schema import EventTypes, JmesPath, OldNames, Table, suggest

T = TypeVar("T")


class UnknownState(Malformed):
    """The event names a state that the rank table doesn't have."""


class RankKey(Struct, frozen=True):
    """All that ranking needs of an event. It is stored apart from the body, which may be pruned."""

    state: str
    sequence: int | None
    occurred_at: datetime | None
    event_id: str


class RankedEvent(Struct, frozen=True):
    """What a lifecycle makes of one event."""

    resource_id: str
    resource_attempt: str
    rank_key: RankKey


class Lifecycle(Table):
    events: EventTypes
    ranks: list[str | list[str]] = Field(min_length=1)
    when: JmesPath | None = None
    state: JmesPath | None = None
    # Where `state` finds nothing, the type's last word is tried. It always is if there is no `state`.
    state_from_type: bool = False
    resource: JmesPath | None = None
    # Splits a resource into payment attempts that are ranked apart: the tries to pay one order.
    attempt: JmesPath | None = None
    occurred_at: JmesPath | None = None
    sequence: JmesPath | None = None
    aliases: dict[str, str] = Field(default_factory=dict)
    # Named sets of states, which a handler asks for as "@name".
    groups: dict[str, list[str]] = Field(default_factory=dict)
    # It may have the lifecycle's own name, to follow a change of `resource`.
    renamed_from: OldNames | None = None

    @field_validator("ranks", mode="before")
    @classmethod
    def _check_tiers(cls, ranks: Any) -> Any:
        for tier in ranks if isinstance(ranks, list) else ():
            states = tier if isinstance(tier, list) and tier else [tier]
            if not all(isinstance(state, str) for state in states):
                raise ValueError('each tier is a state in quotes, or a list of states: ["new", ["a", "b"]]')
        return ranks

    @model_validator(mode="after")
    def _check_states(self) -> Self:
        ranked = [state.casefold() for tier in self.tiers for state in tier]
        for state in ranked:
            if not as_name(state) or ranked.count(state) > 1:
                raise ValueError(f"ranks: each state must have a name and stand once, unlike {state!r}")
        for state in [*self.aliases.values(), *(state for group in self.groups.values() for state in group)]:
            if state.casefold() not in ranked:
                raise ValueError(f"{state!r} is not in ranks. {suggest(state, ranked)}")
        return self

    @cached_property
    def tiers(self) -> list[list[str]]:
        return [[tier] if isinstance(tier, str) else tier for tier in self.ranks]

    @cached_property
    def places(self) -> dict[str, tuple[int, int]]:
        """The tier, and the position in it, of each state."""
        return {state: (t, p) for t, tier in enumerate(self.tiers) for p, state in enumerate(tier)}

    @cached_property
    def table_hash(self) -> int:
        """Changes when the order does, so that a stored greatest event is known to need a recount."""
        return zlib.crc32(repr((self.tiers, self.aliases, self.sequence is None)).encode())

    @cached_property
    def _spellings(self) -> dict[str, str]:
        own = {state.casefold(): state for state in self.places}
        return {alias.casefold(): own[state.casefold()] for alias, state in self.aliases.items()} | own

    def state_named(self, name: str) -> str | None:
        """The state as the rank table spells it, from any letter case or alias."""
        return self._spellings.get(name.casefold()) or self._spellings.get(name.strip().casefold())

    def states_named(self, name: str) -> list[str]:
        names = self.groups.get(name[1:], []) if name.startswith("@") else [name]
        return [state for state in map(self.state_named, names) if state]

    def read(
        self,
        payload: Any,
        event_id: str,
        event_type: str,
        resource_id: str | None,
        occurred_at: datetime | None,
    ) -> RankedEvent | None:
        """None if the event isn't this lifecycle's, or names no resource or state. Raises Malformed."""
        if event_type not in self.events or (self.when and not self.when.holds(payload)):
            return None
        if self.resource:
            resource_id = _field(self.resource, payload, as_name)
        state = self._state_of(payload, event_type) if resource_id else None
        if resource_id is None or state is None:
            return None
        if self.occurred_at:
            occurred_at = _field(self.occurred_at, payload, parse_time) or occurred_at
        rank_key = RankKey(state, _field(self.sequence, payload, _as_sequence), occurred_at, event_id)
        return RankedEvent(resource_id, _field(self.attempt, payload, as_name) or "", rank_key)

    def _state_of(self, payload: Any, event_type: str) -> str | None:
        if named := _field(self.state, payload, as_name):
            if state := self.state_named(named):
                return state
            raise UnknownState(f"the state {named!r} is not in the rank table")
        if self.state_from_type or self.state is None:
            return self.state_named(re.split("[./]", event_type)[-1])
        return None


def _field(path: Path | None, payload: Any, convert: Callable[[Any], T | None]) -> T | None:
    if path is None:
        return None
    value = path(payload)
    try:
        return convert(value)
    except Malformed as error:
        raise Malformed(f"`{path.expression}` {error}") from None


def _as_sequence(value: Any) -> int | None:
    digits = as_name(value)
    if digits is None:
        return None
    # Some encoders write every number with a point.
    digits = digits.removesuffix(".0")
    if not re.fullmatch(r"-?[0-9]+", digits) or abs(int(digits)) >= 2**63:
        raise Malformed("must be a whole number of at most 63 bits")
    return int(digits)
