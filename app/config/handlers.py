"""[handlers.NAME]: what runs, and for which events."""

from typing import Literal, Self

from pydantic import Field, model_validator

from app.text.schema import EventTypes, JmesPath, Name, Table


class HandlerSettings(Table):
    source: Name
    on: Literal["event", "update", "transition", "first"]
    events: EventTypes | None = None
    lifecycle: Name | None = None
    states: list[str] | None = Field(None, min_length=1)
    when: JmesPath | None = None
    call: str
    timeout: float = Field(30, gt=0, le=3600)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.on == "first" and not self.states:
            raise ValueError('on = "first" needs the states to wait for, such as states = ["@paid"]')
        module, _, function = self.call.partition(":")
        if not all(part.isidentifier() for part in [*module.split("."), *function.split(".")]):
            raise ValueError('call must be written "package.module:function"')
        return self
