"""[retry] and [worker]."""

import random

from pydantic import Field

from webhook_inbox.text.schema import Table

_MONTH = 30 * 24 * 3600


class Retry(Table):
    # With these, the last attempt comes at least three days after the first, whatever the jitter.
    max_attempts: int = Field(32, ge=1)
    first_delay: float = Field(2, gt=0, le=_MONTH)
    max_delay: float = Field(6 * 3600, gt=0, le=_MONTH)

    def delay(self, failures: int, asked: float | None = None) -> float | None:
        """Seconds until the next attempt, or None if attempts are used up."""
        if failures >= self.max_attempts:
            return None
        if asked is not None:
            return min(max(asked, 0), _MONTH)
        full = min(self.first_delay * 2.0 ** min(failures - 1, 64), self.max_delay)
        return random.uniform(0.75 * full, full)


class Worker(Table):
    # The most event IDs in one message.
    batch_size: int = Field(200, ge=1, le=1000)
    # How often one event may take its worker's process down before it is dead.
    max_crashes: int = Field(5, ge=1)
