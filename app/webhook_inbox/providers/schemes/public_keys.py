"""Signatures made with a private key, through `cryptography`."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa

NEEDS_PRIVATE_KEY = "the source has only a public key; pass --private-key with the one that belongs to it"


def load_public(material: bytes, algorithm: str) -> Any:
    """PEM, DER, or the 32 bytes of an Ed25519 key. Raises ValueError."""
    kinds: dict[str, Any] = {
        "ed": ed25519.Ed25519PublicKey,
        "ec": ec.EllipticCurvePublicKey,
        "rs": rsa.RSAPublicKey,
    }
    key: Any = None
    with suppress(ValueError, UnsupportedAlgorithm):
        if len(material) == 32:
            key = ed25519.Ed25519PublicKey.from_public_bytes(material)
        elif material.startswith(b"-----"):
            key = serialization.load_pem_public_key(material)
        else:
            key = serialization.load_der_public_key(material)
    if not isinstance(key, kinds[algorithm[:2]]):
        raise ValueError(f"it is not a public key for {algorithm}")
    return key


def load_private(text: str | None, public: Any) -> Any:
    """Raises ValueError."""
    if text is None:
        raise ValueError(NEEDS_PRIVATE_KEY)
    try:
        key = serialization.load_pem_private_key(text.encode(), None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        raise ValueError("the private key must be in PEM, without a password") from None
    if key.public_key() != public:
        raise ValueError("the private key does not belong to the source's public key")
    return key


def new_pair(algorithm: str) -> tuple[str, str]:
    """The public and the private key, in PEM."""
    key: Any = ed25519.Ed25519PrivateKey.generate()
    if algorithm.startswith("ecdsa"):
        key = ec.generate_private_key(ec.SECP384R1() if "384" in algorithm else ec.SECP256R1())
    elif algorithm.startswith("rsa"):
        key = rsa.generate_private_key(65537, 2048)
    pem = serialization.Encoding.PEM
    public = key.public_key().public_bytes(pem, serialization.PublicFormat.SubjectPublicKeyInfo)
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return public.decode().strip(), private.decode()


class PublicKey:
    def __init__(self, material: bytes, algorithm: str) -> None:
        self._key = load_public(material, algorithm)
        self._signs_digest = algorithm == "ed25519-sha256"
        self._options = [ec.ECDSA(hashes.SHA256())] if algorithm == "ecdsa-sha256" else []

    def verifies(self, message: bytes, signatures: Sequence[bytes]) -> bool:
        message = hashlib.sha256(message).digest() if self._signs_digest else message
        for signature in signatures:
            with suppress(InvalidSignature):
                self._key.verify(signature, message, *self._options)
                return True
        return False

    def sign(self, message: bytes, private_key: str | None) -> bytes:
        message = hashlib.sha256(message).digest() if self._signs_digest else message
        return bytes(load_private(private_key, self._key).sign(message, *self._options))
