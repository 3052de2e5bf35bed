"""Proofs made with a shared secret. Each is compared in constant time."""

import hashlib
import hmac
from collections.abc import Sequence


class Hmac:
    def __init__(self, secret: bytes, digest: str = "sha256") -> None:
        self._keyed = hmac.new(secret, digestmod=digest)

    def verifies(self, message: bytes, signatures: Sequence[bytes]) -> bool:
        expected = self.sign(message)
        return any(hmac.compare_digest(expected, signature) for signature in signatures)

    def sign(self, message: bytes, private_key: str | None = None) -> bytes:
        mac = self._keyed.copy()
        mac.update(message)
        return mac.digest()


class Token:
    """The secret itself is sent, and nothing is signed."""

    def __init__(self, secret: bytes) -> None:
        self._secret = secret

    def verifies(self, message: bytes, signatures: Sequence[bytes]) -> bool:
        # Hashes have one length, so the comparison doesn't tell the token's.
        expected = hashlib.sha256(self._secret).digest()
        return any(hmac.compare_digest(expected, hashlib.sha256(each).digest()) for each in signatures)

    def sign(self, message: bytes, private_key: str | None = None) -> bytes:
        return self._secret
