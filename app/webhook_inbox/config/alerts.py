"""[alerts]"""

from typing import Self

from pydantic import Field, model_validator

from webhook_inbox.config.handlers import Variables
from webhook_inbox.text.schema import Table, Url, Variable


class AlertSettings(Table):
    url: Url | None = None
    # For a URL that is itself a secret, as a chat service's is.
    url_env: Variable | None = None
    secret_env: Variables = Field(default_factory=list)
    # How long an alert that still holds waits before it is sent again.
    repeat_seconds: float = Field(3600, ge=1, le=30 * 24 * 3600)
    backlog_seconds: float = Field(300, gt=0)
    # For one source, within five minutes.
    signature_failures: int = Field(20, ge=1)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.url is None) == (self.url_env is None):
            raise ValueError('give either url = "https://…" or url_env = "VARIABLE"')
        return self
