"""[[exceptions]]: known gaps that someone has accepted, until a date."""

from datetime import date
from typing import Annotated

from pydantic import Field, StringConstraints

from webhook_inbox.text.schema import Name, Table

Words = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


class RiskException(Table):
    provider: Name
    event_types: list[Words] = Field(min_length=1)
    compensating_control: Words
    risk_owner: Words
    fix_owner: Words
    # From the start of this day, in UTC, as with a key.
    expires: date
