"""Standard Webhooks: the kind of key says which version of signature counts."""

from webhook_inbox.providers.delivery import Delivery
from webhook_inbox.providers.keys import encode
from webhook_inbox.providers.profile import Signature
from webhook_inbox.providers.schemes.scheme import Proof
from webhook_inbox.providers.schemes.secret_keys import Hmac
from webhook_inbox.providers.schemes.template import Template

_V1A = {"prefix": "v1a,", "algorithm": "ed25519", "key_prefix": "whpk_"}
_V2A = _V1A | {
    "prefix": "v2a,",
    "algorithm": "ed25519-sha256",
    "signed": "{endpoint_id}.{id}.{timestamp}.{body}",
}


class StandardWebhooks(Template):
    options = ("secret_encoding", "endpoint_id")

    def form_for(self, key_text: str) -> Signature:
        is_bound = bool(self.setup.settings.endpoint_id)
        if key_text.startswith(("whpk_", "-----BEGIN PUBLIC")):
            # With an endpoint's ID, v1a is not accepted too: it would let in other endpoints' deliveries.
            return self.form.model_copy(update=_V2A if is_bound else _V1A)
        if is_bound:
            raise ValueError("endpoint_id is only for public keys, which start with whpk_")
        return self.form

    def verify(self, delivery: Delivery, now: float) -> Proof:
        proof = super().verify(delivery, now)
        if proof.key and (challenge := delivery.headers.get("webhook-challenge")):
            signer, endpoint_id = self.signers[proof.key], self.setup.settings.endpoint_id
            secret = signer.material + (f".{endpoint_id}".encode() if endpoint_id else b"")
            answer = Hmac(Hmac(secret).sign(b"wev-v1")).sign(challenge.encode("latin-1"))
            proof.reply_headers = {
                "webhook-challenge-response": signer.form.prefix + encode(answer, "base64")
            }
        return proof

    def new_key(self) -> tuple[str, str | None]:
        from webhook_inbox.providers.schemes.public_keys import new_pair

        is_public = self.signs_route or any(signer.form.prefix != "v1," for signer in self.signers.values())
        return new_pair("ed25519") if is_public else super().new_key()


SCHEME = StandardWebhooks
