"""[retention]"""

from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from webhook_inbox.config.errors import ConfigError
from webhook_inbox.providers.source import Source
from webhook_inbox.text.schema import Table

DAY = 24 * 3600


def _read_forever(days: Any) -> Any:
    if isinstance(days, str) and days != "forever":
        raise ValueError('must be a number of days, or "forever"')
    return None if days == "forever" else days


# None is for ever.
Days = Annotated[float | None, Field(ge=0, le=36_500), BeforeValidator(_read_forever)]


class Retention(Table):
    """How long bodies and receipts are kept, from when an event and all its forwards have finished."""

    body_days: Days = 90
    receipt_days: Days = 400

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.receipt_days is not None and (self.body_days is None or self.body_days > self.receipt_days):
            raise ValueError("a body can't outlive its receipt: raise receipt_days, or lower body_days")
        return self

    def check_against(self, source: Source) -> None:
        """A receipt is what makes a second delivery a duplicate. Raises ConfigError."""
        if self.receipt_days is None or not source.scheme.signs_time:
            return
        # A delivery signed ahead of our clock stays fresh for twice the tolerance.
        needed = max(source.profile.retry_days, 2 * source.tolerance / DAY)
        if self.receipt_days < needed:
            raise ConfigError(
                f"retention.receipt_days: an event of the source {source.name!r} may come again for "
                f"{needed:g} days, and without its receipt would run twice. Set it to {needed:g} or more."
            )
