"""Signs what we send as Standard Webhooks specifies, with the code that verifies such signatures."""

import time
from collections.abc import Sequence

from webhook_inbox.config.environment import read_secret
from webhook_inbox.config.errors import ConfigError
from webhook_inbox.providers.profile import built_in
from webhook_inbox.providers.schemes.template import Signer


class Signing:
    def __init__(self, key: str, variables: Sequence[str]) -> None:
        """`key` is where inbox.toml names the variables. Raises ConfigError."""
        self._signers = [_signer(key, variable) for variable in variables]

    def headers(self, message_id: str, body: bytes) -> dict[str, str]:
        timestamp = str(int(time.time()))
        values = {"id": message_id.encode(), "timestamp": timestamp.encode(), "body": body}
        signatures = " ".join(signer.entry(values) for signer in self._signers)
        return {"webhook-id": message_id, "webhook-timestamp": timestamp, "webhook-signature": signatures}


def _signer(key: str, variable: str) -> Signer:
    form = built_in("standard_webhooks").signature
    assert form
    try:
        return Signer(form, read_secret(key, variable))
    except ValueError:
        raise ConfigError(
            f"{key}: {variable} must be whsec_ and then base64. "
            'Make one with: echo "whsec_$(openssl rand -base64 32)"'
        ) from None
