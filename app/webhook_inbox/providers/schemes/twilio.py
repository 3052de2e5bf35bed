"""Twilio: the signature is over the URL and the form's sorted fields, or a URL that names the body's hash."""

import hashlib
from typing import Any
from urllib.parse import parse_qs, urlsplit

from webhook_inbox.providers import content
from webhook_inbox.providers.delivery import Delivery, RefusalReason
from webhook_inbox.providers.keys import Key, decode, decode_key, encode
from webhook_inbox.providers.schemes.scheme import Proof, Scheme, Setup, header, matching_key, unauthorized
from webhook_inbox.providers.schemes.secret_keys import Hmac

_HEADER = "x-twilio-signature"


class Twilio(Scheme):
    methods = ("POST", "GET")
    signs_route = True
    signs_fields = True

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.require_public_url()
        self._secrets = self.load_keys(lambda text: decode_key(text, "text"))

    def verify(self, delivery: Delivery, now: float) -> Proof:
        carried = header(delivery, [_HEADER])
        settings = delivery.headers.get("x-twilio-webhooks-signature-settings", "")
        digest = "sha256" if "ALGORITHM=HMAC_SHA256" in settings.upper() else "sha1"
        try:
            signature, fields = decode(carried, "base64"), self._signed_fields(delivery)
        except ValueError:
            raise unauthorized(RefusalReason.MALFORMED_SIGNATURE) from None
        messages = [url.encode("latin-1") + fields for url in _spellings(self.url(delivery))]
        matches = (
            key
            for key, secret in self._secrets.items()
            if any(Hmac(secret, digest).verifies(message, [signature]) for message in messages)
        )
        return Proof(matching_key(matches, now), content=delivery.query.encode("latin-1") + fields)

    def _signed_fields(self, delivery: Delivery) -> bytes:
        if delivery.method == "GET":
            return b""
        if named := parse_qs(delivery.query).get("bodySHA256"):
            if named != [hashlib.sha256(delivery.body).hexdigest()]:
                raise unauthorized(RefusalReason.BAD_SIGNATURE, "bodySHA256 is not the body's hash")
            return b""
        return "".join(
            name + value for name, value in sorted(set(content.form_fields(delivery.body)))
        ).encode()

    def document(self, body: bytes, headers: dict[str, str]) -> Any:
        # Neither the content type nor a repeat of a field is signed, so neither may change the reading.
        if body.lstrip().startswith((b"{", b"[")):
            return content.document(body, headers)
        return content.grouped(dict.fromkeys(content.form_fields(body)))

    def sign(self, delivery: Delivery, now: float, event_id: str, key: Key, private_key: str | None) -> None:
        parameters = [self.registered_query()]
        if delivery.headers["content-type"] != content.FORM:
            parameters.append(f"bodySHA256={hashlib.sha256(delivery.body).hexdigest()}")
        delivery.query = "&".join(filter(None, parameters))
        message = self.url(delivery).encode() + self._signed_fields(delivery)
        delivery.headers[_HEADER] = encode(Hmac(self._secrets[key], "sha1").sign(message), "base64")


def _spellings(url: str) -> list[str]:
    """Twilio signs the URL sometimes with its port, and sometimes without."""
    parts = urlsplit(url.partition("?")[0])
    host = parts.netloc.removesuffix(f":{parts.port}")
    port = parts.port or (443 if parts.scheme == "https" else 80)
    return [url.replace(parts.netloc, netloc, 1) for netloc in (host, f"{host}:{port}")]


SCHEME = Twilio
