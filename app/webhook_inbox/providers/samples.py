"""Deliveries as a source's provider would make them, for `send` and `drill`."""

import re
from datetime import UTC, datetime
from typing import Any
from urllib.parse import urlencode

from webhook_inbox.providers import content
from webhook_inbox.providers.delivery import Delivery
from webhook_inbox.providers.fields import noun_of
from webhook_inbox.providers.source import Source
from webhook_inbox.text.documents import Malformed, dump_json
from webhook_inbox.text.safety import as_name


def sample(
    source: Source, event_id: str, event_type: str | None, resource_id: str, state: str | None, now: float
) -> tuple[bytes, str]:
    """A made-up body, and its type. Raises ValueError."""
    template = source.profile.sample
    if template is None:
        raise ValueError("the provider's profile has no sample, so give a file to send")
    # For some providers, the type is the state.
    if event_type is None and state and "{state}" not in dump_json(template.body):
        event_type = re.sub(r"[^./]+$", lambda _: state, template.type)
    event_type = event_type or template.type
    values = {
        "id": event_id,
        "type": event_type,
        "noun": noun_of(event_type),
        "action": event_type.partition(".")[2] or None,
        "resource": resource_id,
        "state": state or likely_state(source, event_type),
        "time": _rfc3339(now),
        "unix": int(now),
    }
    body = _filled(template.body, values)
    return (urlencode(body) if template.is_form else dump_json(body)).encode(), event_type


def likely_state(source: Source, event_type: str) -> str | None:
    for lifecycle in source.lifecycles.values():
        if event_type in lifecycle.events:
            named = lifecycle.state_named(re.split("[./]", event_type)[-1])
            return named or [*lifecycle.states_named("@paid"), lifecycle.tiers[0][-1]][0]
    return None


def _filled(template: Any, values: dict[str, Any]) -> Any:
    if isinstance(template, dict):
        filled = {_filled(key, values): _filled(child, values) for key, child in template.items()}
        return {key: child for key, child in filled.items() if child is not None}
    if isinstance(template, list):
        return [_filled(child, values) for child in template]
    if isinstance(template, str) and template.startswith("{") and template.endswith("}"):
        return values.get(template[1:-1], template)
    return template


def signed(
    source: Source,
    body: bytes,
    now: float,
    *,
    event_id: str | None = None,
    event_type: str | None = None,
    key_id: str | None = None,
    private_key: str | None = None,
) -> Delivery:
    """`event_id` and `event_type` are for the headers that carry them. Raises ValueError."""
    is_form = re.match(rb"[\w.%+\[\]-]+=", body)
    headers = {"content-type": content.FORM if is_form else "application/json"}
    fields = source.profile.fields
    event_id = event_id or _id_in(source, body, headers) or f"evt_{now:.6f}".replace(".", "")
    event_type = event_type or (source.profile.sample.type if source.profile.sample else None)
    if event_type and fields.event_type and len(fields.event_type.parts) > 1:
        event_type = noun_of(event_type)
    for field, value in (
        (fields.event_id, event_id),
        (fields.event_type, event_type),
        (fields.occurred_at, _rfc3339(now)),
    ):
        if field and field.headers and value:
            headers[field.headers[0]] = value.encode().decode("latin-1")
    usable = [key for key in source.keys if key.id == key_id or (key_id is None and not key.has_expired(now))]
    if not usable or usable[0].text is None:
        raise ValueError(
            f"the source has no key {key_id!r}" if key_id else "all the source's keys have expired"
        )
    delivery = Delivery("POST", "", headers, body)
    source.scheme.sign(delivery, now, event_id, usable[0], private_key)
    return delivery


def _id_in(source: Source, body: bytes, headers: dict[str, str]) -> str | None:
    field = source.profile.fields.event_id
    try:
        return as_name(field(source.payloads(body, headers)[0], {}, "", ":")) if field else None
    except Malformed:
        return None


def _rfc3339(now: float) -> str:
    return datetime.fromtimestamp(now, UTC).isoformat().replace("+00:00", "Z")
