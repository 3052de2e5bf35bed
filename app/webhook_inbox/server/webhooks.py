"""POST /webhooks/<source>: verify the raw bytes, commit, and only then answer."""

import time
from datetime import UTC, datetime
from functools import cache, cached_property, lru_cache
from typing import Any

import msgspec
from flask import Blueprint, Request, Response, request

from webhook_inbox.inbox import Inbox
from webhook_inbox.ingest import bodies
from webhook_inbox.ingest.delivery import IngestResult, VerifiedDelivery
from webhook_inbox.ingest.group_commit import GroupCommit, Unavailable
from webhook_inbox.providers.delivery import Delivery, Refused, Reply, Verified
from webhook_inbox.providers.source import Source
from webhook_inbox.server.shortcuts import FixedResponse
from webhook_inbox.telemetry import counters, tracing
from webhook_inbox.telemetry.log import log, log_each

# The same bytes whatever the reason, so that a forger learns nothing.
_UNAUTHORIZED = b'{"error":"unauthorized"}'
_fixed_response = cache(FixedResponse)
_METHODS = ["GET", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"]


def blueprint(inbox: Inbox) -> Blueprint:
    webhooks = Blueprint("webhooks", __name__)
    webhooks.add_url_rule(
        "/webhooks/<name>", "receive", _Receiver(inbox).receive, methods=_METHODS, strict_slashes=False
    )
    return webhooks


class _Receiver:
    def __init__(self, inbox: Inbox) -> None:
        self._inbox = inbox
        self._memory = bodies.MemoryBudget()

    @cached_property
    def _commits(self) -> GroupCommit:
        return GroupCommit(self._inbox.database)

    def receive(self, name: str) -> Response:
        started = time.perf_counter()
        source = self._inbox.config.sources.get(name)
        try:
            if source is None:
                raise Refused(404, "unknown_source", "no source has this name")
            with tracing.span("receive", "SERVER", source=name):
                return self._read_and_accept(source, request._get_current_object(), started)  # type: ignore[attr-defined]
        except Refused as refusal:
            return _refuse(name, source, refusal, started)

    def _read_and_accept(self, source: Source, request: Request, started: float) -> Response:
        length = request.content_length
        if length is not None and length > source.max_body_bytes:
            raise bodies.too_large(source.max_body_bytes)
        if length is not None and length <= bodies.SMALL_BYTES:
            return self._accept(source, request, bodies.read_small(request, length), started)
        with (
            bodies.spooled(request, length, source.max_body_bytes) as size,
            self._memory.take(size, lambda: self._commits.is_failing),
        ):
            return self._accept(source, request, request.get_data(cache=False), started)

    def _accept(self, source: Source, request: Request, body: bytes, started: float) -> Response:
        now, environ = time.time(), request.environ
        received = Delivery(request.method, environ.get("QUERY_STRING", ""), _headers(environ), body)
        verified = source.receive(received, now)
        if verified.handshake:
            counters.count("deliveries", source.name, "handshake")
            log(
                "delivery",
                source=source.name,
                verification="valid",
                result="handshake",
                key_id=verified.key_id,
            )
            return _respond(verified.handshake, verified)
        tracing.carry(verified.headers)
        try:
            results = self._commits.store(
                VerifiedDelivery(source, verified, received.body, datetime.fromtimestamp(now, UTC))
            )
        except Unavailable as error:
            log(
                "error", role="web", source=source.name, event_id=verified.items[0].event_id, error=str(error)
            )
            raise Refused(503, "unavailable", "the delivery could not be stored; send it again") from None
        if any(result.is_contested for result in results):
            raise Refused(
                503, "contested", "another delivery under this ID is being confirmed; send it again"
            )
        is_new = any(result.is_new for result in results)
        tracing.note(event_id=verified.items[0].event_id, result="accepted" if is_new else "duplicate")
        _report(source, verified, results, is_new, time.perf_counter() - started)
        reply = source.reply(is_new)
        return _respond(reply, verified) if verified.reply_headers else _fixed_response(reply)


def _respond(reply: Reply, verified: Verified) -> Response:
    return Response(reply.body, reply.status, verified.reply_headers, content_type=reply.content_type)


def _headers(environ: dict[str, Any]) -> dict[str, str]:
    return {name: environ[key] for key, name in _header_names(tuple(environ))}


@lru_cache(16)
def _header_names(keys: tuple[str, ...]) -> list[tuple[str, str]]:
    """A provider sends the same ones every time."""
    return [
        (key, key.removeprefix("HTTP_").replace("_", "-").lower())
        for key in keys
        if key.startswith(("HTTP_", "CONTENT_"))
    ]


def _report(
    source: Source, verified: Verified, results: list[IngestResult], is_new: bool, seconds: float
) -> None:
    counters.count("deliveries", source.name, "accepted" if is_new else "duplicate")
    counters.observe("acknowledgement_seconds", seconds)
    lines = []
    for item, result in zip(verified.items, results, strict=True):
        line: dict[str, Any] = {
            "source": source.name,
            "event_id": item.event_id,
            "event_type": item.event_type,
            "resource_id": item.resource_id,
            "verification": "valid",
            "key_id": verified.key_id,
            "result": "new" if result.is_new else "duplicate",
            "duration_ms": round(seconds * 1000, 2),
        }
        if not result.is_new:
            counters.count("duplicates", source.name, "different" if result.differs else "same")
            line["body_differs"] = result.differs
        if result.reason:
            counters.count("outcomes", source.name, "quarantined")
            line["quarantined"] = result.reason
        lines.append(line)
    log_each("delivery", lines)


def _refuse(name: str, source: Source | None, refusal: Refused, started: float) -> Response:
    # A made-up source name must not become a label.
    counted_under = name if source else ""
    counters.count("deliveries", counted_under, "refused")
    counters.count("refusals", counted_under, refusal.reason)
    log(
        "delivery",
        source=name[:64],
        verification="failed" if refusal.status == 401 else None,
        result="refused",
        status=refusal.status,
        reason=refusal.reason,
        detail=refusal.detail,
        duration_ms=round((time.perf_counter() - started) * 1000, 2),
    )
    body = _UNAUTHORIZED if refusal.status == 401 else msgspec.json.encode({"error": str(refusal)})
    headers = {405: {"Allow": "POST"}, 503: {"Retry-After": "5"}}.get(refusal.status)
    # Refusing never waits for anything, so a flood on one connection would keep the process to itself.
    time.sleep(0)
    return Response(body, refusal.status, headers, content_type="application/json")
