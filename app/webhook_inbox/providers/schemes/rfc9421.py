"""HTTP Message Signatures (RFC 9421), through `http-message-signatures`. The body must be covered."""

from datetime import UTC, datetime
from types import SimpleNamespace
from typing import Any

from http_message_signatures import HTTPMessageSigner, HTTPMessageVerifier, MappingKeyResolver, algorithms

from webhook_inbox.providers.delivery import Delivery, RefusalReason, Refused
from webhook_inbox.providers.keys import Key, decode_key
from webhook_inbox.providers.schemes import public_keys
from webhook_inbox.providers.schemes.scheme import Proof, Scheme, Setup, header, matching_key, unauthorized
from webhook_inbox.text.schema import suggest

_ALGORITHMS: dict[str, Any] = {
    each.algorithm_id: each
    for each in (
        algorithms.ED25519,
        algorithms.HMAC_SHA256,
        algorithms.ECDSA_P256_SHA256,
        algorithms.ECDSA_P384_SHA384,
        algorithms.RSA_PSS_SHA512,
        algorithms.RSA_V1_5_SHA256,
    )
}
_ROUTES = {'"@target-uri"', '"@path"', '"@request-target"'}
_YEAR_5000 = 10**11


class _Verifier(HTTPMessageVerifier):
    def validate_created_and_expires(self, sig_input: Any, max_age: Any = None) -> None:
        """The source judges freshness, as for every scheme."""


class Rfc9421(Scheme):
    options = ("algorithm", "tag", "secret_encoding")
    signs_time = True

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.require_public_url()
        self._name = setup.settings.algorithm or ""
        if self._name not in _ALGORITHMS:
            raise ValueError(
                f"algorithm must name the one that the sender uses. {suggest(self._name, _ALGORITHMS)}"
            )
        self._is_secret = self._name.startswith("hmac")
        self._material = self.load_keys(self._load)
        resolver = MappingKeyResolver(
            public_keys={key.id: each for key, each in self._material.items()}, private_keys={}
        )
        self._verifier = _Verifier(signature_algorithm=_ALGORITHMS[self._name], key_resolver=resolver)

    def _load(self, text: str) -> Any:
        if self._is_secret and text.startswith("-----"):
            raise ValueError("as an HMAC secret, a public key would let anyone sign")
        material = decode_key(
            text, self.setup.settings.secret_encoding or ("text" if self._is_secret else "base64")
        )
        return material if self._is_secret else public_keys.load_public(material, self._name)

    def share_key(self) -> bool:
        # The sender chooses what to cover. From now on, that must include the route.
        self.signs_route = True
        return True

    def verify(self, delivery: Delivery, now: float) -> Proof:
        for name in ("signature-input", "signature", "content-digest"):
            header(delivery, [name])
        try:
            results = self._verifier.verify(
                self._message(delivery), max_age=None, expect_tag=self.setup.settings.tag, body=delivery.body
            )
        except Exception:
            # Hostile headers raise all sorts, and their messages quote them.
            raise unauthorized(RefusalReason.BAD_SIGNATURE) from None
        signed = {result.parameters["keyid"]: result for result in results}
        key = matching_key((key for key in self._material if key.id in signed), now)
        result = signed[key.id]
        created, expires = int(result.parameters.get("created", -1)), result.parameters.get("expires", now)
        if self.signs_route and _ROUTES.isdisjoint(result.covered_components):
            raise _uncovered("the route, as it must when sources share a key")
        if not 0 <= created < _YEAR_5000:
            raise _uncovered("a time, in its `created` parameter")
        return Proof(key, created, has_lapsed=float(expires) < now)

    def sign(self, delivery: Delivery, now: float, event_id: str, key: Key, private_key: str | None) -> None:
        material = self._material[key]
        private = material if self._is_secret else public_keys.load_private(private_key, material)
        delivery.query = self.registered_query()
        message = self._message(delivery)
        resolver = MappingKeyResolver(public_keys={}, private_keys={key.id: private})
        HTTPMessageSigner(signature_algorithm=_ALGORITHMS[self._name], key_resolver=resolver).sign(
            message,
            key_id=key.id,
            created=datetime.fromtimestamp(now, UTC),
            tag=self.setup.settings.tag,
            covered_component_ids=("@method", "@target-uri"),
            body=delivery.body,
        )
        delivery.headers = {name.lower(): value for name, value in message.headers.items()}

    def new_key(self) -> tuple[str, str | None]:
        return super().new_key() if self._is_secret else public_keys.new_pair(self._name)

    def _message(self, delivery: Delivery) -> SimpleNamespace:
        return SimpleNamespace(method=delivery.method, url=self.url(delivery), headers=dict(delivery.headers))


def _uncovered(what: str) -> Refused:
    return unauthorized(RefusalReason.MALFORMED_SIGNATURE, f"the signature does not cover {what}")


SCHEME = Rfc9421
