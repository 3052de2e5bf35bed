"""The shapes of the API's answers, as JSON Schema."""

from collections.abc import Iterable
from typing import Any

from sqlalchemy import Boolean, ColumnElement, Double, Integer

from webhook_inbox.operations import forwards
from webhook_inbox.operations.events import RECEIPT
from webhook_inbox.storage.sql import Moment
from webhook_inbox.storage.tables import ForwardStatus, Status, actions, attempts, forward_attempts

Schema = dict[str, Any]

TEXT: Schema = {"type": "string"}
TIME: Schema = {"type": "string", "format": "date-time"}
COUNT: Schema = {"type": "integer"}
NUMBER: Schema = {"type": "number"}
FLAG: Schema = {"type": "boolean"}


def ref(name: str) -> Schema:
    return {"$ref": f"#/components/schemas/{name}"}


def maybe(schema: Schema) -> Schema:
    return schema | {"type": [schema["type"], "null"]}


def array(items: Schema) -> Schema:
    return {"type": "array", "items": items}


def mapping(values: Schema) -> Schema:
    return {"type": "object", "additionalProperties": values}


def record(**properties: Schema) -> Schema:
    return {"type": "object", "properties": properties, "required": list(properties)}


def _columns(columns: Iterable[ColumnElement[Any]]) -> dict[str, Schema]:
    kinds = {Moment: TIME, Integer: COUNT, Double: NUMBER, Boolean: FLAG}
    found = {}
    for column in columns:
        schema = next((schema for kind, schema in kinds.items() if isinstance(column.type, kind)), TEXT)
        found[column.name] = maybe(schema) if getattr(column, "nullable", False) else schema
    found.pop("event", None)
    return found


_RECEIPT = _columns(RECEIPT) | {
    "status": TEXT | {"enum": list(Status)},
    "handled": array(TEXT),
    "passed_over": array(TEXT),
}
_QUANTILES = record(p50=maybe(NUMBER), p99=maybe(NUMBER))
_PAGING = {
    "next_cursor": maybe(TEXT),
    "searched_to": maybe(TIME) | {"description": "How far back the search came, if it stopped early."},
}
_CAUSE = {
    "status": TEXT,
    "cause": TEXT,
    "count": COUNT,
    "is_estimate": FLAG,
    "first_at": TIME,
    "last_at": TIME,
}
_DESTINATION = {
    "destination": TEXT,
    "source": maybe(TEXT) | {"description": "Null unless it has exactly one source."},
    "sources": array(TEXT) | {"description": "Empty once the destination has left the configuration."},
    "host": maybe(TEXT) | {"description": "The rest of its URL may hold a secret, and is never given."},
    "call": maybe(TEXT) | {"description": "The function, if it is an `after_commit` handler."},
    "waiting": COUNT,
    "failed": COUNT,
    "dead": COUNT,
    "oldest_waiting_seconds": NUMBER,
    "breaker": TEXT | {"enum": ["closed", "open", "probing"]},
    "held_until": maybe(TIME) | {"description": "Set by an open breaker, or by a 429's Retry-After."},
    "paused": FLAG,
}

SCHEMAS: dict[str, Schema] = {
    "Error": record(error=TEXT),
    "Receipt": record(**_RECEIPT),
    "EventPage": record(
        events=array(ref("Receipt")),
        **_PAGING,
        unsearched=COUNT | {"description": "Events whose payloads were too large to search for `text`."},
    ),
    "Event": record(
        **_RECEIPT,
        next_attempt_at=maybe(TIME),
        attempts=array(record(**_columns(attempts.c))),
        forwards=array(ref("Forward")),
        actions=array(record(**_columns(actions.c))),
        pruned=FLAG,
        body_bytes=maybe(COUNT),
        headers=maybe(mapping(TEXT)),
        payload={"description": "Redacted, with its numbers exact. Null if pruned or unreadable."},
        raw_payload=maybe(TEXT) | {"description": "The body as it came, unless something in it is redacted."},
    ),
    "Resource": record(
        source=TEXT,
        resource_id=TEXT,
        state=maybe(TEXT),
        ranked=array(
            record(lifecycle=TEXT, attempt=maybe(TEXT), state=TEXT, last_event_id=TEXT, updated_at=TIME)
        ),
        history=array(record(**_RECEIPT, ranked_at=maybe(TIME), rank=maybe(COUNT))),
    ),
    "Forward": record(
        **_columns(forwards.COLUMNS) | {"status": TEXT | {"enum": list(ForwardStatus)}},
        event=COUNT | {"description": "The `id` of its event's receipt."},
        next_attempt_at=maybe(TIME),
        attempts=array(record(**_columns(each for each in forward_attempts.c if each.name != "destination"))),
    ),
    "ForwardPage": record(forwards=array(ref("Forward")), **_PAGING),
    "Destinations": record(destinations=array(record(**_DESTINATION))),
    "Queue": record(
        events=array(record(source=TEXT, **_CAUSE, example=ref("Receipt"))),
        forwards=array(record(destination=TEXT, **_CAUSE, example=ref("Forward"))),
    ),
    "Stats": record(events=mapping(COUNT), oldest_unprocessed_seconds=NUMBER, paused=array(TEXT)),
    "Overview": record(
        stages=array(
            record(
                stage=TEXT, level=TEXT | {"enum": ["fault", "warning", "ok", "idle"]}, findings=array(TEXT)
            )
        ),
        now=TIME,
        period=TEXT,
        step_seconds=COUNT,
        times=array(TIME),
        deliveries=mapping(array(COUNT)),
        outcomes=mapping(array(COUNT)),
        forwards=mapping(array(COUNT)),
        acknowledgement_seconds=_QUANTILES,
        processing_seconds=_QUANTILES,
        forward_seconds=_QUANTILES,
        recent_failed_publishes=COUNT,
        processes=mapping(COUNT),
        sources=array(
            record(
                name=TEXT,
                provider=maybe(TEXT),
                keys_expire_at=maybe(TIME),
                accepted=array(COUNT),
                last_accepted_at=maybe(TIME),
                deliveries=mapping(COUNT),
                recent_deliveries=mapping(COUNT),
                paused=FLAG,
                events=mapping(COUNT),
                is_estimate=FLAG,
                oldest_unprocessed_seconds=NUMBER,
                oldest_untried_seconds=NUMBER,
            )
        ),
        destinations=array(record(**_DESTINATION, delivered=array(COUNT))),
        refusals=array(
            record(source=maybe(TEXT), reason=TEXT, count=COUNT, recent=COUNT, last_at=TIME, fix=TEXT)
        ),
    ),
    "Replayed": record(queued=FLAG),
    "Discarded": record(discarded=FLAG),
    "Paused": record(paused=FLAG),
    "Progress": record(count=COUNT, dry_run=FLAG, next_cursor=maybe(TEXT)),
}
