"""Midtrans: a hash of the order, a status code, the amount and the key. The status itself is not signed."""

import hashlib
import hmac
import re
import time
from collections.abc import Callable
from decimal import Decimal
from typing import Any
from urllib.parse import quote

from webhook_inbox.providers.delivery import Delivery, RefusalReason, Unconfirmed
from webhook_inbox.providers.keys import Key, decode, decode_key
from webhook_inbox.providers.schemes.scheme import Proof, Scheme, Setup, matching_key, unauthorized
from webhook_inbox.text.documents import Malformed, dump_json, parse_json
from webhook_inbox.text.safety import as_name

_RETURNS = {"partial_refund", "refund", "partial_chargeback", "chargeback"}
_FAILURES = {"deny", "cancel", "expire", "failure"}
_UNDECIDED = {"pending", "authorize", "challenge"}
# What the status API may say by now of a transaction that really was in each of these.
_LATER = {
    "capture": {"settlement", *_RETURNS},
    "settlement": _RETURNS,
    "partial_refund": _RETURNS,
    "partial_chargeback": _RETURNS,
}
_USUAL_CODES = {"pending": "201", "deny": "202", "failure": "202", "expire": "407"}
_MOST_REPLY_BYTES = 1_000_000


class Midtrans(Scheme):
    options = ("status_api",)
    signs_id_in_body = False
    signs_fields = True

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self._secrets = self.load_keys(lambda text: decode_key(text, "text"))

    def verify(self, delivery: Delivery, now: float) -> Proof:
        try:
            notice = self.document(delivery.body, delivery.headers)
            message, signature = _message(notice), decode(_text(notice, "signature_key"), "hex")
            status, code = _text(notice, "transaction_status"), _text(notice, "status_code")
            is_plain = _is_plain(status, _text(notice, "transaction_id"))
        except ValueError:
            raise unauthorized(RefusalReason.MALFORMED_SIGNATURE, "not a signed notification") from None
        matches = (
            key
            for key, secret in self._secrets.items()
            if hmac.compare_digest(hashlib.sha512(message + secret).digest(), signature)
        )
        key = matching_key(matches, now)
        if not is_plain:
            raise unauthorized(
                RefusalReason.CONTRADICTION, "transaction_status or transaction_id is oddly spelled"
            )
        if not _fits_code(status, code):
            raise unauthorized(
                RefusalReason.CONTRADICTION, "transaction_status contradicts the signed status_code"
            )
        return Proof(key)

    def document(self, body: bytes, headers: dict[str, str]) -> dict[str, Any]:
        notice = parse_json(body)
        if not isinstance(notice, dict):
            raise Malformed("not a JSON object")
        return notice

    def sign(self, delivery: Delivery, now: float, event_id: str, key: Key, private_key: str | None) -> None:
        notice = self.document(delivery.body, delivery.headers)
        notice.setdefault("status_code", _USUAL_CODES.get(_text(notice, "transaction_status"), "200"))
        notice["signature_key"] = hashlib.sha512(_message(notice) + self._secrets[key]).hexdigest()
        delivery.body = dump_json(notice).encode()

    def confirmation(self) -> Callable[[Any], None] | None:
        return self._confirm if self.setup.settings.status_api else None

    def _confirm(self, notice: Any) -> None:
        record = self._fetch(_text(notice, "transaction_id") or _text(notice, "order_id"))
        for name in ("transaction_id", "order_id"):
            if _text(record, name) != _text(notice, name):
                raise Unconfirmed(f"Midtrans has no transaction with this {name}")
        if _amount(record, "gross_amount") != _amount(notice, "gross_amount"):
            raise Unconfirmed("Midtrans has another gross_amount for this transaction")
        if _amount(notice, "refund_amount") > _amount(record, "refund_amount"):
            raise Unconfirmed("Midtrans has refunded less than this refund_amount")
        claimed, actual = _status(notice), _status(record)
        if claimed == actual or claimed in _UNDECIDED or actual in _LATER.get(claimed, ()):
            return
        # The API may lag a moment behind a notification, which then has its turn again.
        may_lag = actual in _UNDECIDED or (actual, claimed) == ("capture", "settlement")
        doubt = LookupError if may_lag else Unconfirmed
        raise doubt(f"Midtrans says {actual}, and the notification {claimed}")

    def _fetch(self, transaction: str) -> dict[str, Any]:
        import urllib3

        if not transaction.strip("."):
            raise Unconfirmed("the notification names no transaction")
        api, key = str(self.setup.settings.status_api).rstrip("/"), matching_key(self._secrets, time.time())
        with urllib3.request(
            "GET",
            f"{api}/v2/{quote(transaction, safe='')}/status",
            headers=urllib3.make_headers(basic_auth=f"{key.text}:") | {"accept": "application/json"},
            timeout=urllib3.Timeout(connect=5, read=10),
            retries=False,
            preload_content=False,
        ) as reply:
            body = reply.read(_MOST_REPLY_BYTES)
        # Its errors may come with HTTP 200, and their code in the body.
        record = self.document(body, {}) if reply.status in (200, 404) else {"status_code": reply.status}
        if "transaction_status" not in record and _text(record, "status_code") != "404":
            raise ConnectionError(f"the status API answered {_text(record, 'status_code')}")
        return record


def _text(record: dict[str, Any], name: str) -> str:
    return as_name(record.get(name)) or ""


def _message(notice: dict[str, Any]) -> bytes:
    if len(_text(notice, "status_code")) != 3:
        raise Malformed("status_code must have three digits")
    return "".join(_text(notice, name) for name in ("order_id", "status_code", "gross_amount")).encode()


def _is_plain(status: str, transaction_id: str) -> bool:
    """Neither is signed. Capitals would slip past `_fits_code`; a colon could spell another event's ID."""
    return status == status.casefold() and ":" not in status + transaction_id


def _fits_code(status: str, code: str) -> bool:
    """Keeps the hash of a pending or failed payment from being passed off as an outcome."""
    if status == "settlement" or status in _RETURNS:
        return code == "200"
    if status in ("authorize", "capture"):
        return code in ("200", "201")
    return not (status in _FAILURES and code == "201")


def _status(record: dict[str, Any]) -> str:
    status = _text(record, "transaction_status")
    is_doubted = status in ("capture", "settlement") and _text(record, "fraud_status") not in ("", "accept")
    return "challenge" if is_doubted else status


def _amount(record: dict[str, Any], name: str) -> Decimal:
    if not re.fullmatch(r"[0-9]+(\.[0-9]+)?", amount := _text(record, name) or "0"):
        raise Unconfirmed(f"{name} is not an amount")
    return Decimal(amount)


SCHEME = Midtrans
