"""Meta: a handshake by GET, and updates nested three lists deep."""

from collections.abc import Iterator
from typing import Any
from urllib.parse import parse_qsl

from webhook_inbox.providers.delivery import Delivery, RefusalReason, Reply
from webhook_inbox.providers.schemes.scheme import Proof, unauthorized
from webhook_inbox.providers.schemes.secret_keys import Token
from webhook_inbox.providers.schemes.template import Template


class Meta(Template):
    methods = ("POST", "GET")
    options = ("verify_token_env",)

    def verify(self, delivery: Delivery, now: float) -> Proof:
        if delivery.method == "POST":
            return super().verify(delivery, now)
        query, token = dict(parse_qsl(delivery.query)), self.setup.verify_token
        if not token:
            raise unauthorized(RefusalReason.UNKNOWN_KEY, "the source has no verify_token_env")
        offered = query.get("hub.verify_token", "").encode()
        if not Token(token.encode()).verifies(b"", [offered]) or query.get("hub.mode") != "subscribe":
            raise unauthorized(RefusalReason.BAD_SIGNATURE, "the verify token does not match")
        return Proof(
            None, handshake=Reply(200, query.get("hub.challenge", "").encode(), "text/plain; charset=utf-8")
        )

    def items(self, document: Any) -> list[Any] | None:
        """Each message and status; any other change or entry is an item as a whole."""
        found: list[Any] = []
        for entry in _list(document, "entry"):
            for change in _list(entry, "changes") or [{"field": "entry", "value": entry}]:
                found += list(_updates(change)) or [_placed(change, entry)]
        return found or None


def _placed(change: Any, entry: Any) -> Any:
    # Without its account and time, the same change made twice would pass for a duplicate.
    return {"entry": _picked(entry, "id", "time")} | change if isinstance(change, dict) else change


def _updates(change: Any) -> Iterator[Any]:
    value = change.get("value") if isinstance(change, dict) else None
    if isinstance(value, dict):
        # Which of the business's numbers it is for is said only once, above the updates.
        number = _picked(value.get("metadata"), "phone_number_id", "display_phone_number")
        for update in [*_list(value, "messages"), *_list(value, "statuses")]:
            yield {"metadata": number} | update if isinstance(update, dict) else update


def _picked(parent: Any, *names: str) -> dict[str, str]:
    """The fields that items inherit, cut short because every item gets a copy."""
    if not isinstance(parent, dict):
        return {}
    return {name: str(parent[name])[:64] for name in names if isinstance(parent.get(name), str | int)}


def _list(parent: Any, key: str) -> list[Any]:
    child = parent.get(key) if isinstance(parent, dict) else None
    return child if isinstance(child, list) else []


SCHEME = Meta
