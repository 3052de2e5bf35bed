"""Adyen: each item of a notification carries its own signature, over eight of its fields."""

from typing import Any

from webhook_inbox.providers.delivery import Delivery, RefusalReason
from webhook_inbox.providers.keys import Key, decode, decode_key, encode
from webhook_inbox.providers.schemes.scheme import Proof, Scheme, Setup, matching_key, unauthorized
from webhook_inbox.providers.schemes.secret_keys import Hmac
from webhook_inbox.text.documents import Malformed, dump_json, parse_json
from webhook_inbox.text.queries import Path
from webhook_inbox.text.safety import as_name

_SIGNED = {
    name: Path(name)
    for name in (
        "pspReference",
        "originalReference",
        "merchantAccountCode",
        "merchantReference",
        "amount.value",
        "amount.currency",
        "eventCode",
        "success",
    )
}
_SIGNATURE = Path("additionalData.hmacSignature")


class Adyen(Scheme):
    signs_fields = True

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self._macs = self.load_keys(lambda text: Hmac(decode_key(text, "hex")))

    def verify(self, delivery: Delivery, now: float) -> Proof:
        try:
            keys = [self._key_of(item, now) for item in self._all_items(parse_json(delivery.body))]
        except ValueError:
            raise unauthorized(
                RefusalReason.MALFORMED_SIGNATURE, "not a list of signed notification items"
            ) from None
        return Proof(keys[0])

    def _key_of(self, item: Any, now: float) -> Key:
        message, signature = _message(item), decode(as_name(_SIGNATURE(item)) or "", "base64")
        return matching_key(
            (key for key, mac in self._macs.items() if mac.verifies(message, [signature])), now
        )

    def _all_items(self, document: Any) -> list[Any]:
        items = self.items(document)
        if not items or len(items) != len(document["notificationItems"]):
            raise Malformed("the body has no notificationItems, or one of them is empty")
        return items

    def document(self, body: bytes, headers: dict[str, str]) -> Any:
        return parse_json(body)

    def sign(self, delivery: Delivery, now: float, event_id: str, key: Key, private_key: str | None) -> None:
        document = parse_json(delivery.body)
        for item in self._all_items(document):
            signature = encode(self._macs[key].sign(_message(item)), "base64")
            others = item["additionalData"] if isinstance(item.get("additionalData"), dict) else {}
            item["additionalData"] = others | {"hmacSignature": signature}
        delivery.body = dump_json(document).encode()


def _message(item: Any) -> bytes:
    values = {name: as_name(path(item)) or "" for name, path in _SIGNED.items()}
    # Colons aren't escaped. Allowed in one field only, they can't shift a signature to other values.
    if not isinstance(item, dict) or any(
        ":" in text for name, text in values.items() if name != "merchantReference"
    ):
        raise Malformed("an item is not an object, or has a colon in a reference")
    return ":".join(values.values()).encode()


SCHEME = Adyen
