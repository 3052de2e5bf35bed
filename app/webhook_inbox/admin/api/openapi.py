"""Writes the OpenAPI description from the operations as they are declared."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from webhook_inbox.admin.api.schemas import SCHEMAS, Schema, ref
from webhook_inbox.text.schema import Table

_PLACEHOLDER = re.compile(r"<(?:\w+:)?(\w+)>")
_ERRORS = {
    "400": "A parameter is wrong.",
    "401": "The token is missing or wrong.",
    "403": "No admin token is set, or a browser's request failed the CSRF check.",
    "404": "There is no such thing.",
    "409": "It can't be done to something in this state.",
    "429": "Too many wrong tokens have come from this address. See `Retry-After`.",
    "503": "The database or the process is busy. See `Retry-After`.",
}


class Operation(NamedTuple):
    method: str
    rule: str
    name: str
    summary: str
    takes: type[Table] | None
    gives: str


def describe(operations: Sequence[Operation]) -> dict[str, Any]:
    schemas = dict(SCHEMAS)
    paths: dict[str, dict[str, Any]] = {}
    for each in operations:
        taken = (
            each.takes.model_json_schema(ref_template="#/components/schemas/{model}") if each.takes else {}
        )
        schemas |= taken.pop("$defs", {})
        paths.setdefault(_PLACEHOLDER.sub(r"{\1}", each.rule), {})[each.method.lower()] = _operation(
            each, taken
        )
    return {
        "openapi": "3.1.0",
        "info": {"title": "Webhook Inbox", "version": "1"},
        "security": [{"token": []}],
        "paths": paths,
        "components": {
            "schemas": schemas,
            "responses": {status: _response(text, "Error") for status, text in _ERRORS.items()},
            "securitySchemes": {
                "token": {"type": "http", "scheme": "bearer", "description": "INBOX_ADMIN_TOKEN"}
            },
        },
    }


def _operation(operation: Operation, taken: Schema) -> dict[str, Any]:
    parameters = [
        {"name": name, "in": "path", "required": True, "schema": {"type": "string"}}
        for name in _PLACEHOLDER.findall(operation.rule)
    ]
    errors = {status: {"$ref": f"#/components/responses/{status}"} for status in _ERRORS}
    described: dict[str, Any] = {
        "operationId": operation.name,
        "summary": operation.summary,
        "parameters": parameters,
        "responses": {"200": _response("Done.", operation.gives)} | errors,
    }
    if operation.method == "GET":
        for name, schema in taken.get("properties", {}).items():
            parameters.append(
                {"name": name, "in": "query", "description": schema.pop("description", ""), "schema": schema}
            )
    elif taken:
        described["requestBody"] = {"content": {"application/json": {"schema": taken}}}
    return described


def _response(description: str, schema: str) -> dict[str, Any]:
    return {"description": description, "content": {"application/json": {"schema": ref(schema)}}}
