"""Limits wrong guesses of the token. It is all in memory and bounded, so strangers can't make it grow."""

import ipaddress
import math
import time
from collections import Counter

MOST_FAILURES = 10
WINDOW_SECONDS = 60
MOST_CLIENTS = 1000


class Throttle:
    def __init__(self) -> None:
        self._failures: Counter[str] = Counter()
        self._ends_at = 0.0

    def wait(self, address: str | None) -> int:
        """The seconds until this client may try again; 0 if it may now."""
        is_spent = self._failures[self._client(address)] >= MOST_FAILURES
        return max(math.ceil(self._ends_at - time.monotonic()), 0) if is_spent else 0

    def note_failure(self, address: str | None) -> None:
        if time.monotonic() >= self._ends_at:
            self._failures.clear()
            self._ends_at = time.monotonic() + WINDOW_SECONDS
        self._failures[self._client(address)] += 1

    def _client(self, address: str | None) -> str:
        client = address or ""
        if ":" in client:
            # One IPv6 host has a whole /64 to choose from.
            parsed = ipaddress.IPv6Address(client.partition("%")[0])
            client = str(parsed.ipv4_mapped or ipaddress.IPv6Network((parsed, 64), strict=False))
        return client if client in self._failures or len(self._failures) < MOST_CLIENTS else "the rest"
