"""The shapes of the API's answers, as JSON Schema."""

from collections.abc import Iterable
from typing import Any

from sqlalchemy import ColumnElement, Double, Integer

from app.operate.events import RECEIPT
from app.storage.sql import Moment
from app.storage.tables import Status, actions, attempts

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
    kinds = {Moment: TIME, Integer: COUNT, Double: NUMBER}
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

SCHEMAS: dict[str, Schema] = {
    "Error": record(error=TEXT),
    "Receipt": record(**_RECEIPT),
    "EventPage": record(
        events=array(ref("Receipt")),
        next_cursor=maybe(TEXT),
        searched_to=maybe(TIME) | {"description": "How far back the search came, if it stopped early."},
        unsearched=COUNT | {"description": "Events whose payloads were too large to search for `text`."},
    ),
    "Event": record(
        **_RECEIPT,
        next_attempt_at=maybe(TIME),
        attempts=array(record(**_columns(attempts.c))),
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
    "Queue": record(
        causes=array(
            record(
                source=TEXT,
                status=TEXT,
                cause=TEXT,
                events=COUNT,
                is_estimate=FLAG,
                first_received_at=TIME,
                last_received_at=TIME,
                example=ref("Receipt"),
            )
        )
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
        acknowledgement_seconds=_QUANTILES,
        processing_seconds=_QUANTILES,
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
        refusals=array(
            record(source=maybe(TEXT), reason=TEXT, count=COUNT, recent=COUNT, last_at=TIME, fix=TEXT)
        ),
    ),
    "Replayed": record(queued=FLAG),
    "Discarded": record(discarded=FLAG),
    "Paused": record(paused=FLAG),
    "Progress": record(count=COUNT, dry_run=FLAG, next_cursor=maybe(TEXT)),
}
