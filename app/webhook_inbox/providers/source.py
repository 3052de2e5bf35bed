"""A configured endpoint: it proves a delivery authentic and fresh, and only then reads its events."""

import hashlib
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from webhook_inbox.providers import content
from webhook_inbox.providers.delivery import Delivery, Item, RefusalReason, Refused, Reply, Verified
from webhook_inbox.providers.fields import FieldReader, header_text
from webhook_inbox.providers.headers import is_worth_keeping
from webhook_inbox.providers.keys import Key
from webhook_inbox.providers.profile import Profile
from webhook_inbox.providers.redaction import Redactor
from webhook_inbox.providers.schemes import make_scheme
from webhook_inbox.providers.schemes.scheme import Proof, Setup, unauthorized
from webhook_inbox.providers.settings import SourceSettings
from webhook_inbox.ranks.lifecycle import Lifecycle
from webhook_inbox.text.documents import Malformed, dump_json, parse_time
from webhook_inbox.text.queries import Path
from webhook_inbox.text.safety import as_name

MAX_BATCH_ITEMS = 20_000
UNKNOWN_TYPE = "unknown"

_ACCEPTED = Reply(202, b'{"status":"accepted"}')
_DUPLICATE = Reply(200, b'{"status":"duplicate"}')


class Source:
    def __init__(
        self,
        name: str,
        settings: SourceSettings,
        profile: Profile,
        keys: Sequence[Key],
        verify_token: str | None = None,
    ) -> None:
        """Raises ValueError if the keys or settings don't suit the profile."""
        self.name = name
        self.settings = settings
        self.provider = settings.provider
        self.profile = profile
        self.keys = keys
        self.tolerance = settings.tolerance
        self.max_body_bytes = settings.max_body_bytes or profile.max_body_bytes
        self.scheme = make_scheme(Setup(name, settings, profile, keys, verify_token))
        self.confirm = self.scheme.confirmation()
        self.redact = Redactor([*profile.credentials, *settings.redact])
        self.without_credentials = Redactor(profile.credentials)
        # The user's come first, since an event belongs to the first that can read it.
        chosen = settings.lifecycles | {
            k: v for k, v in profile.lifecycles.items() if k not in settings.lifecycles
        }
        self.lifecycles = {key: self._with_state(lifecycle) for key, lifecycle in chosen.items()}

        self._versions = settings.spec_versions or profile.spec_versions
        self._reply = profile.reply.reply() if profile.reply else None
        self._id_is_in_header = bool(profile.fields.event_id and profile.fields.event_id.headers)
        self.signs_id = self._reads_signed_id() if self._id_is_in_header else self.scheme.signs_id_in_body
        # Elsewhere the header may name the delivery, and the body the event.
        self._ids_must_match = (
            "event_id" in profile.fields.required and not self._id_is_in_header and not profile.batch
        )
        self._signature_headers = profile.signature.header if profile.signature else []

    def _reads_signed_id(self) -> bool:
        """Whether the headers that the ID is read from are the ones that are signed."""
        signature, field = self.profile.signature, self.profile.fields.event_id
        if not (self.scheme.signs_id_header and signature and field):
            return False
        signed = signature.id_header
        return all(part.headers[: len(signed)] == signed for part in field.parts if part.headers)

    def _with_state(self, lifecycle: Lifecycle) -> Lifecycle:
        if lifecycle.state or not self.profile.fields.state:
            return lifecycle
        return lifecycle.model_copy(
            update={"state": Path(self.profile.fields.state), "state_from_type": True}
        )

    def knows_version(self, version: str | None) -> bool:
        return version is None or self._versions is None or version in self._versions

    def reply(self, is_new: bool) -> Reply:
        return self._reply or (_ACCEPTED if is_new else _DUPLICATE)

    def receive(self, delivery: Delivery, now: float) -> Verified:
        """Verifies a delivery and reads its events. Raises Refused, and nothing else."""
        if delivery.method not in self.scheme.methods:
            raise Refused(405, RefusalReason.WRONG_METHOD, "deliveries must be POSTed")
        proof = self.scheme.verify(self._as_signed(delivery), now)
        is_late = self._is_late(proof, now)
        verified = Verified(
            proof.key.id if proof.key else "",
            None if proof.signed_at is None else datetime.fromtimestamp(proof.signed_at, UTC),
            is_late,
            hashlib.sha256(delivery.body).hexdigest(),
            {
                name: value
                for name, value in delivery.headers.items()
                if is_worth_keeping(name) and name not in self._signature_headers
            },
            [],
            proof.handshake,
            proof.reply_headers,
        )
        if not verified.handshake:
            self._read(delivery, proof, verified)
        return verified

    def _as_signed(self, delivery: Delivery) -> Delivery:
        if delivery.method == "GET":
            # What a GET has to say is in its query, so that is stored as its body.
            delivery.body = delivery.query.encode("latin-1")
            delivery.headers |= {"content-type": content.FORM, "content-encoding": ""}
        if self.settings.gzip_signed == "wire" and not self.scheme.signs_fields:
            return delivery
        try:
            body = content.inflated(delivery.body, delivery.headers, self.max_body_bytes)
        except content.TooLarge as error:
            raise Refused(413, RefusalReason.TOO_LARGE, str(error)) from None
        except Malformed:
            raise unauthorized(RefusalReason.BAD_SIGNATURE) from None
        return Delivery(delivery.method, delivery.query, delivery.headers, body)

    def _is_late(self, proof: Proof, now: float) -> bool:
        if proof.signed_at is None:
            return False
        if proof.signed_at - now > self.tolerance:
            raise unauthorized(
                RefusalReason.FROM_THE_FUTURE, f"signed {proof.signed_at - now:.0f} s ahead of our clock"
            )
        is_late = now - proof.signed_at > self.tolerance or proof.has_lapsed
        if is_late and self.settings.late == "reject":
            raise unauthorized(RefusalReason.TOO_OLD, f"signed {now - proof.signed_at:.0f} s ago")
        return is_late

    def payloads(self, body: bytes, headers: dict[str, str]) -> list[Any]:
        """Parses a stored delivery into one payload for each of its events. Raises Malformed."""
        document = self.scheme.document(content.inflated(body, headers, self.max_body_bytes), headers)
        return self.scheme.items(document) or [document]

    def _read(self, delivery: Delivery, proof: Proof, verified: Verified) -> None:
        plain, document, batch = delivery.body, None, None
        try:
            plain = content.inflated(delivery.body, delivery.headers, self.max_body_bytes)
            document = self.scheme.document(plain, delivery.headers)
            batch = self.scheme.items(document)
            if not batch and not isinstance(document, dict):
                raise Malformed("not a JSON object")
        except content.TooLarge as error:
            raise Refused(413, RefusalReason.TOO_LARGE, str(error)) from None
        except Malformed as error:
            # Otherwise it is kept as it is, since some providers never send anything twice.
            if self.profile.fields.required:
                raise Refused(400, RefusalReason.MALFORMED_BODY, f"the body is {error}") from None

        if batch:
            if len(batch) > MAX_BATCH_ITEMS:
                raise Refused(
                    413, RefusalReason.TOO_LARGE, f"the batch has more than {MAX_BATCH_ITEMS} items"
                )
            for position, payload in enumerate(batch):
                digest = _sha256(dump_json(payload).encode())
                item = self._item(payload, delivery.headers, proof, digest)
                item.position, item.content_sha256 = position, digest
                verified.items.append(item)
            return
        # However it was wrapped, the same signed content must not pass for new.
        signed = plain if proof.content is None else proof.content
        digest = verified.body_sha256 if signed is delivery.body else _sha256(signed)
        item = self._item(document, delivery.headers, proof, digest)
        item.content_sha256 = verified.body_sha256
        if (handshake := self.profile.handshake) and item.event_type == handshake.type:
            verified.handshake = handshake.answer_to(document)
        else:
            verified.items.append(item)

    def _item(self, payload: Any, headers: dict[str, str], proof: Proof, digest: str) -> Item:
        fields = FieldReader(self.profile.fields, payload, headers)
        event_id = fields.read("event_id", as_name) or digest
        claimed = proof.claimed_id
        if self._ids_must_match and claimed and claimed != event_id and header_text(claimed) != event_id:
            raise unauthorized(RefusalReason.ID_MISMATCH)
        version = fields.read("spec_version", as_name)
        if not self.knows_version(version):
            if self.settings.on_unknown_version == "reject":
                raise Refused(
                    400, RefusalReason.UNKNOWN_VERSION, f"spec_version must be one of {self._versions}"
                )
            # Another version may have another shape.
            fields.is_strict = False
        event_type = fields.read("event_type", as_name) or UNKNOWN_TYPE
        resource_id = fields.read("resource_id", as_name, event_type)
        item = Item(
            event_id, event_type, resource_id, fields.read("occurred_at", parse_time, event_type), version
        )
        if proof.content is not None:
            # The signature leaves open where a field ends, so a captured body can be split into other IDs.
            item.fingerprint = digest
        elif self._id_is_in_header and not self.signs_id:
            item.fingerprint = _sha256(f"{digest} {proof.signed_at} {event_type}".encode())
        return item


def _sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
