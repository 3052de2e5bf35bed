"""Where to listen. gunicorn's master imports this, so it imports nothing that gevent must patch first."""

import os
from typing import NamedTuple


class Address(NamedTuple):
    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> "Address":
        host, _, port = text.rpartition(":")
        if not host or not port.isdecimal() or not 0 < int(port) < 65536:
            raise ValueError("write it as HOST:PORT, such as 127.0.0.1:8000")
        return cls(host, int(port))

    def __str__(self) -> str:
        return f"{self.host}:{self.port}"

    @property
    def from_this_machine(self) -> "Address":
        return self._replace(host={"0.0.0.0": "127.0.0.1", "[::]": "[::1]"}.get(self.host, self.host))


def admin_address() -> Address | None:
    """Where the dashboard, the API and the metrics are, if they are apart from the webhooks."""
    text = os.environ.get("INBOX_ADMIN_BIND")
    try:
        return Address.parse(text) if text else None
    except ValueError as error:
        raise ValueError(f"INBOX_ADMIN_BIND: {error}") from None
