"""The one verifier: a signature in a header, over bytes that the profile's template spells out."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Protocol

from webhook_inbox.providers.delivery import Delivery, RefusalReason
from webhook_inbox.providers.keys import Key, decode, decode_key, encode
from webhook_inbox.providers.profile import Signature
from webhook_inbox.providers.schemes.scheme import Proof, Scheme, Setup, header, matching_key, unauthorized
from webhook_inbox.providers.schemes.secret_keys import Hmac, Token
from webhook_inbox.text.documents import Malformed, parse_time

# Each may cost a pass over the body, and a rotation needs two.
MAX_SIGNATURES = 10


class Method(Protocol):
    def verifies(self, message: bytes, signatures: Sequence[bytes]) -> bool: ...

    def sign(self, message: bytes, private_key: str | None) -> bytes: ...


class Signer:
    """One key, and the form of the signatures made with it."""

    def __init__(self, form: Signature, text: str) -> None:
        self.form = form
        self.material = decode_key(text, form.key_encoding, form.key_prefix)
        self._pieces = form.pieces()
        self._method: Method
        if form.algorithm == "token":
            self._method = Token(self.material)
        elif form.algorithm.startswith("hmac-"):
            self._method = Hmac(self.material, form.algorithm.removeprefix("hmac-"))
        else:
            from webhook_inbox.providers.schemes.public_keys import PublicKey

            self._method = PublicKey(self.material, form.algorithm)

    def verifies(self, entries: Sequence[str], values: dict[str, bytes]) -> bool:
        form, signatures = self.form, []
        for entry in entries:
            if entry.startswith(form.prefix):
                text = entry[len(form.prefix) :]
                with suppress(ValueError):
                    signatures.append(
                        text.encode("latin-1") if form.algorithm == "token" else decode(text, form.encoding)
                    )
        return bool(signatures) and self._method.verifies(self._message(values), signatures[:MAX_SIGNATURES])

    def entry(self, values: dict[str, bytes], private_key: str | None = None) -> str:
        signature = self._method.sign(self._message(values), private_key)
        is_token = self.form.algorithm == "token"
        return self.form.prefix + (
            signature.decode("latin-1") if is_token else encode(signature, self.form.encoding)
        )

    def _message(self, values: dict[str, bytes]) -> bytes:
        return b"".join([literal + values[name] if name else literal for literal, name in self._pieces])


class Template(Scheme):
    options: tuple[str, ...] = ("secret_encoding",)

    def __init__(self, setup: Setup) -> None:
        assert setup.profile.signature
        form = setup.profile.signature
        if form.covers("endpoint_id"):
            self.options = (*self.options, "endpoint_id")
            if not setup.settings.endpoint_id:
                raise ValueError("this provider signs an endpoint's ID, so add endpoint_id")
        super().__init__(setup)
        if encoding := setup.settings.secret_encoding:
            form = form.model_copy(update={"key_encoding": encoding})
        self.form = form
        self.signs_time = form.covers("timestamp")
        self.signs_id_header = form.covers("id")
        self.signs_id_in_body = form.covers("body")
        self._signs_url = form.covers("url")
        self.signs_route = self._signs_url or form.covers("path") or bool(setup.settings.endpoint_id)
        if self._signs_url:
            self.require_public_url()
        self._constants = {
            "method": b"POST",
            "path": f"/webhooks/{setup.source_name}".encode(),
            "endpoint_id": (setup.settings.endpoint_id or "").encode(),
        }
        self.signers = self.load_keys(lambda text: Signer(self.form_for(text), text))

    def form_for(self, key_text: str) -> Signature:
        return self.form

    def verify(self, delivery: Delivery, now: float) -> Proof:
        form = self.form
        carried = header(delivery, form.header)
        entries = [entry.strip() for entry in carried.split(form.separator)] if form.separator else [carried]
        timestamp = self._timestamp(delivery, entries) if self.signs_time else ""
        signed_at = self._seconds(timestamp) if self.signs_time else None
        claimed_id = header(delivery, form.id_header) if form.id_header else ""
        key_id = header(delivery, form.key_id_header) if form.key_id_header else ""
        signers = self.signers
        if key_id:
            signers = {key: signer for key, signer in signers.items() if key.id == key_id}
            if not signers:
                is_known = any(key.id == key_id for key in self.setup.keys)
                raise unauthorized(RefusalReason.EXPIRED_KEY if is_known else RefusalReason.UNKNOWN_KEY)
        values = self._values(delivery, timestamp, claimed_id, key_id)
        key = matching_key((key for key, signer in signers.items() if signer.verifies(entries, values)), now)
        return Proof(key, signed_at, claimed_id=claimed_id)

    def sign(self, delivery: Delivery, now: float, event_id: str, key: Key, private_key: str | None) -> None:
        form = self.form
        timestamp = {
            "seconds": str(int(now)),
            "milliseconds": str(int(now * 1000)),
            "rfc3339": datetime.fromtimestamp(now, UTC).isoformat(),
        }[form.timestamp_format]
        event_id = event_id.encode().decode("latin-1")
        delivery.query = self.registered_query()
        entries = [self.signers[key].entry(self._values(delivery, timestamp, event_id, key.id), private_key)]
        if form.timestamp_prefix:
            entries.insert(0, form.timestamp_prefix + timestamp)
        for names, value in (
            (form.header, (form.separator or "").join(entries)),
            (form.timestamp_header, timestamp),
            (form.id_header, event_id),
            (form.key_id_header, key.id),
        ):
            if names:
                delivery.headers[names[0]] = value

    def new_key(self) -> tuple[str, str | None]:
        if self.form.algorithm.startswith(("hmac-", "token")):
            # Hex digits are also text, and base64.
            return super().new_key()
        from webhook_inbox.providers.schemes.public_keys import new_pair

        return new_pair(self.form.algorithm)

    def _values(self, delivery: Delivery, timestamp: str, event_id: str, key_id: str) -> dict[str, bytes]:
        return self._constants | {
            "body": delivery.body,
            "timestamp": timestamp.encode("latin-1"),
            "id": event_id.encode("latin-1"),
            "key_id": key_id.encode("latin-1"),
            "url": self.url(delivery).encode("latin-1") if self._signs_url else b"",
        }

    def _timestamp(self, delivery: Delivery, entries: list[str]) -> str:
        prefix = self.form.timestamp_prefix
        if prefix is None:
            return header(delivery, self.form.timestamp_header)
        return next((entry[len(prefix) :] for entry in entries if entry.startswith(prefix)), "")

    def _seconds(self, timestamp: str) -> float:
        unit = self.form.timestamp_format
        if unit == "rfc3339":
            with suppress(Malformed):
                if (moment := parse_time(timestamp)) and moment.year >= 1970:
                    return moment.timestamp()
        elif (
            timestamp.isascii()
            and timestamp.isdigit()
            and len(timestamp) <= (11 if unit == "seconds" else 14)
        ):
            return int(timestamp) / (1 if unit == "seconds" else 1000)
        raise unauthorized(RefusalReason.MALFORMED_SIGNATURE, f"the timestamp is not in {unit}")


SCHEME = Template
