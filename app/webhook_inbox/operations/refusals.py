"""What each reason for refusing a delivery usually means, and what to do about it."""

from webhook_inbox.providers.delivery import RefusalReason

SIGNATURE: dict[str, str] = {
    RefusalReason.BAD_SIGNATURE: (
        "Most likely a wrong secret: compare the key with the provider's. Otherwise a proxy changes the "
        "body, or the provider signs its URL and public_url differs from it."
    ),
    RefusalReason.MISSING_HEADER: (
        "No signature came. A few are scanners; if all are like this, the source names the wrong provider, "
        "or a proxy drops headers."
    ),
    RefusalReason.MALFORMED_SIGNATURE: (
        "The signature is in another format. Check the source's provider and its mode."
    ),
    RefusalReason.UNKNOWN_KEY: (
        "The sender names a key that the source lacks. If it was rotated, add it to keys."
    ),
    RefusalReason.EXPIRED_KEY: (
        "The provider still signs with an expired key. Finish the rotation, or extend expires."
    ),
    RefusalReason.ID_MISMATCH: (
        "The ID header differs from the signed ID: a bug in the sender, or a tampered replay."
    ),
    RefusalReason.CONTRADICTION: (
        "An unsigned field contradicts a signed one, so the body was probably tampered with."
    ),
}
TIME: dict[str, str] = {
    RefusalReason.TOO_OLD: (
        "Signed too long ago: this host's clock is ahead, or old deliveries are being sent again. "
        'Check NTP; late = "review" keeps such deliveries.'
    ),
    RefusalReason.FROM_THE_FUTURE: "This host's clock is behind, or the sender's is ahead. Check NTP.",
}
_OTHERS: dict[str, str] = {
    RefusalReason.MALFORMED_BODY: (
        "Authentic, but unreadable or without a required field. The log names the field."
    ),
    RefusalReason.UNKNOWN_VERSION: "The sender uses a new version. Add it to the source's spec_versions.",
    RefusalReason.WRONG_METHOD: (
        "Not a POST: a browser or a scanner, or a redirect in front turns POST into GET."
    ),
    RefusalReason.TOO_LARGE: (
        "Raise the source's max_body_bytes, if the provider really sends bodies this large."
    ),
    "unknown_source": "The URL's last part names no source. Compare the provider's URL with inbox.toml.",
    "timeout": "The body came too slowly. Check the network, and any proxy in front of the inbox.",
    "incomplete_body": "The connection broke within the body. Check any proxy in front of the inbox.",
    "contested": "Two bodies claim one ID, and the status API has yet to judge the first. Check the workers.",
    "unavailable": "The database was down, full or slow. Most providers retry, but check it now.",
}


def is_authentication(reason: str) -> bool:
    return reason in SIGNATURE or reason in TIME


def advice(reason: str) -> str:
    return (SIGNATURE | TIME | _OTHERS).get(reason, "The web role's log has the details of each.")
