"""What requests may say. The dashboard and the API share these, and the API is described from them."""

from datetime import datetime
from typing import Annotated, Any, Self, TypeVar

from flask import request
from pydantic import BeforeValidator, Field, WithJsonSchema, model_validator

from webhook_inbox.operations.scan import EVERYTHING, Span
from webhook_inbox.operations.selection import ForwardSelection, Selection, parse_moment
from webhook_inbox.operations.traffic import Period
from webhook_inbox.storage.tables import ForwardStatus, Status
from webhook_inbox.text.schema import Table

T = TypeVar("T", bound=Table)

Words = Annotated[str, Field(max_length=1000)]
Cursor = Annotated[int, Field(ge=0, le=EVERYTHING.last), WithJsonSchema({"type": "string"})]
Moment = Annotated[
    datetime, BeforeValidator(lambda value: parse_moment(str(value))), WithJsonSchema({"type": "string"})
]


class _Filters(Table):
    source: Words | None = None
    type: Words | None = Field(None, description="An event type; `*` is a wildcard.")
    event_id: Words | None = None
    resource_id: Words | None = None
    q: Words | None = Field(None, description="An event's ID or a resource's.")
    cause: Words | None = Field(None, description="A cause, as the queue gives it.")
    since: Moment | None = Field(None, description="Arrived from this RFC 3339 time, or age: 15m, 2h, 7d.")
    until: Moment | None = Field(None, description="Arrived before this time or age.")

    @property
    def _shared(self) -> dict[str, Any]:
        names = ("source", "event_id", "resource_id", "since", "until", "cause")
        return {name: getattr(self, name) for name in names} | {"event_type": self.type, "any_id": self.q}

    @property
    def selection(self) -> Selection:
        raise NotImplementedError


class Filters(_Filters):
    status: Status | None = None

    @property
    def selection(self) -> Selection:
        return Selection(status=self.status and self.status.value, **self._shared)


class ForwardFilters(_Filters):
    destination: Words | None = None
    status: ForwardStatus | None = None

    @property
    def selection(self) -> Selection:
        status = self.status and self.status.value
        return ForwardSelection(destination=self.destination, status=status, **self._shared)


class Paging(Table):
    limit: int = Field(50, ge=1, le=200)
    cursor: Cursor | None = Field(None, description="The `next_cursor` of the page before.")


class Listing(Paging, Filters):
    text: Words | None = Field(None, description="Text in the redacted payload. Case matters.")


class ForwardListing(Paging, ForwardFilters):
    pass


class Replay(Table):
    force: bool = Field(False, description="Also run handlers that have succeeded, except `first` ones.")


class Bulk(_Filters):
    dry_run: bool = Field(False, description="Only count them, and give a cursor that holds just them.")
    cursor: str | None = Field(
        None, pattern=r"^[0-9]{1,18}-[0-9]{1,18}$", description="The `next_cursor` of the answer before."
    )

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.selection.is_everything:
            raise ValueError("give a filter, such as the status dead")
        return self

    @property
    def span(self) -> Span:
        return Span(*map(int, self.cursor.split("-"))) if self.cursor else EVERYTHING


class EventBulk(Bulk, Filters):
    pass


class BulkReplay(EventBulk, Replay):
    pass


class ForwardBulk(Bulk, ForwardFilters):
    pass


class Overview(Table):
    period: Period = "1h"


class History(Table):
    limit: int = Field(200, ge=1, le=1000, description="How many of the newest events to give.")


def span_cursor(span: Span) -> str | None:
    return f"{span.first}-{span.last}" if span else None


def from_query(model: type[T]) -> T:
    return model.model_validate(filled(request.args))


def from_json(model: type[T]) -> T:
    return model.model_validate_json(request.get_data() or b"{}")


def filled(fields: Any, *but: str) -> dict[str, str]:
    """A form's fields without the empty ones, which browsers send too."""
    return {name: value for name, value in fields.items() if value and name not in but}
