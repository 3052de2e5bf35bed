"""[handlers.NAME]: what runs, or where events are forwarded to, and for which events."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from webhook_inbox.ranks.lifecycle import Lifecycle
from webhook_inbox.text.schema import (
    ONE_OR_SEVERAL,
    EventTypes,
    JmesPath,
    Name,
    OldNames,
    Table,
    Url,
    Variable,
    is_import_path,
)

# Several, while a secret is being rotated.
Variables = Annotated[list[Variable], ONE_OR_SEVERAL]
Names = Annotated[
    list[Name], Field(min_length=1), ONE_OR_SEVERAL, AfterValidator(lambda names: [*dict.fromkeys(names)])
]
_OUR_HEADERS = ("webhook-", "content-length", "content-encoding", "transfer-encoding", "connection")
_LIMITS = {"concurrency", "rate_limit"}


class FromEnvironment(Table):
    env: Variable


class Forwarding(Table):
    """The keys of a handler with `forward`. One with `after_commit` takes only the two limits."""

    secret_env: Variables = Field(default_factory=list)
    body: Literal["envelope", "raw"] = "envelope"
    # Applied to the envelope.
    transform: JmesPath | None = None
    headers: dict[Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]+$")], str | FromEnvironment] = Field(
        default_factory=dict
    )
    include_credentials: bool = False
    # Attempts at once, and attempts a second, over all workers.
    concurrency: int = Field(200, ge=1, le=500)
    rate_limit: float | None = Field(None, ge=0.1)
    # When this many forwards in a row fail, nothing is sent for `breaker_seconds`, and then one at a time.
    breaker_failures: int = Field(5, ge=1)
    breaker_seconds: float = Field(10, gt=0, le=3600)


class HandlerSettings(Forwarding):
    sources: Names = Field(alias="source")
    on: Literal["event", "update", "transition", "first"]
    events: EventTypes | None = None
    lifecycles: Names | None = Field(None, alias="lifecycle")
    states: list[str] | None = Field(None, min_length=1)
    when: JmesPath | None = None
    call: str | None = None
    # Call it after the event's transaction has committed, and not inside it.
    after_commit: bool = False
    forward: Url | None = None
    timeout: float = Field(30, gt=0, le=3600)
    renamed_from: OldNames | None = None

    @model_validator(mode="before")
    @classmethod
    def _add_defaults(cls, table: Any) -> Any:
        if isinstance(table, dict) and "forward" in table:
            # A dead worker's forwards are sent again only once their timeout is surely over.
            return {"timeout": 15} | table
        if isinstance(table, dict) and table.get("after_commit"):
            # Each call may hold a database connection, and SQLAlchemy's default pool has 15.
            return {"concurrency": 10} | table
        return table

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.on == "first" and not self.states:
            raise ValueError('on = "first" needs the states to wait for, such as states = ["@paid"]')
        if (self.call is None) == (self.forward is None):
            raise ValueError('give either call = "package.module:function" or forward = "https://…"')
        if self.call is None:
            self._check_forward()
        else:
            self._check_call(self.call)
        return self

    @property
    def is_in_transaction(self) -> bool:
        """Whether it runs in the event's transaction. The others are recorded there, and run afterwards."""
        return self.call is not None and not self.after_commit

    def rival_lifecycles(self, lifecycles: dict[str, Lifecycle]) -> list[str]:
        """If `first` would run in several of these, their names: one purchase may be a resource in each."""
        if self.on != "first":
            return []
        names = [
            name
            for name, lifecycle in lifecycles.items()
            if any(map(lifecycle.states_named, self.states or ())) and self._may_want(lifecycle)
        ]
        return names if len(names) > 1 else []

    def _may_want(self, lifecycle: Lifecycle) -> bool:
        """Patterns that differ before their first wildcard share no event type."""
        ours, theirs = (
            [re.split(r"[*?[]", pattern)[0] for pattern in events.patterns] if events else [""]
            for events in (self.events, lifecycle.events)
        )
        return any(a.startswith(b) or b.startswith(a) for a in ours for b in theirs)

    def _check_call(self, call: str) -> None:
        if not is_import_path(call):
            raise ValueError('call must be written "package.module:function"')
        if misplaced := sorted(self.model_fields_set & (Forwarding.model_fields.keys() - _LIMITS)):
            raise ValueError(f"{misplaced[0]} is only for a handler with forward; remove it")
        if not self.after_commit and (misplaced := sorted(self.model_fields_set & _LIMITS)):
            raise ValueError(f"{misplaced[0]} is only for a handler with forward or after_commit; remove it")

    def _check_forward(self) -> None:
        if self.after_commit:
            raise ValueError(
                "after_commit is only for a handler with call, as every forward is sent after it"
            )
        if not self.secret_env:
            raise ValueError('forward needs the secret to sign with: add secret_env = "VARIABLE"')
        if self.transform and self.body == "raw":
            raise ValueError('body = "raw" sends the original bytes, so it takes no transform')
        for name in self.headers:
            if name.lower().startswith(_OUR_HEADERS):
                raise ValueError(f"headers: {name} is set by the inbox; remove it")
