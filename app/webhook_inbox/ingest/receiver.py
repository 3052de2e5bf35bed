"""Receives a delivery: verifies the raw bytes, commits the events, and only then answers."""

import atexit
import os
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from datetime import UTC, datetime
from functools import lru_cache
from typing import NamedTuple

import msgspec

from webhook_inbox.config.errors import ConfigError
from webhook_inbox.inbox import Inbox
from webhook_inbox.ingest import bodies, reporting
from webhook_inbox.ingest.delivery import IngestResult, VerifiedDelivery
from webhook_inbox.ingest.group_commit import GroupCommit, Unavailable
from webhook_inbox.providers.delivery import Delivery, Refused, Reply, Verified
from webhook_inbox.providers.source import Source
from webhook_inbox.telemetry import tracing
from webhook_inbox.telemetry.heartbeat import Heartbeat
from webhook_inbox.telemetry.log import log

# The same bytes whatever the reason, so that a forger learns nothing.
_UNAUTHORIZED = b'{"error":"unauthorized"}'
_REFUSAL_HEADERS = {405: {"Allow": "POST"}, 503: {"Retry-After": "5"}}


class Response(NamedTuple):
    status: int
    headers: dict[str, str]
    body: bytes


class Receiver:
    """Make one, at any time, and call it from any thread.

    It reads no file and starts no thread until a process's first request. So it can be made before a
    fork or before gevent's patching, and a mistake in inbox.toml harms only deliveries.
    """

    def __init__(self, make_inbox: Callable[[], Inbox] = Inbox, *, telemetry: bool = True) -> None:
        """Without `telemetry`, the caller starts the process's heartbeat and tracing."""
        self._make_inbox = make_inbox
        self._has_telemetry = telemetry
        # By process ID, since neither threads nor connections survive a fork.
        self._pipelines: dict[int, _Pipeline] = {}
        self._start_locks: dict[int, threading.Lock] = {}

    def receive(
        self,
        source: str,
        method: str,
        query: str,
        headers: Mapping[str, str],
        body: bodies.Readable,
        length: int | None,
    ) -> Response:
        """Answers a request to /webhooks/<source>. It blocks until the commit, and refuses with a response.

        `query` is undecoded, and header values are latin-1, as in WSGI. `length` is the Content-Length;
        if it is None, `body` is read to its end.
        """
        started = time.perf_counter()
        try:
            pipeline = self._pipelines.get(os.getpid()) or self._start()
        except ConfigError as error:
            log("error", role="web", source=source[:64], error=str(error))
            return _refusal(Refused(503, "unavailable", "the inbox is misconfigured; its log has the cause"))
        known = pipeline.sources.get(source)
        try:
            if known is None:
                raise Refused(404, "unknown_source", "no source has this name")
            with tracing.span("receive", "SERVER", source=source):
                delivery = Delivery(method, query, _lower_case(headers), b"")
                return pipeline.receive(known, delivery, body, length, started)
        except Refused as refusal:
            reporting.refused(source, known is not None, refusal, time.perf_counter() - started)
            # Under gevent, a flood of refusals on one connection would otherwise starve the others.
            time.sleep(0)
            return _refusal(refusal)

    def close(self) -> None:
        """Saves the last counts, ends the threads and closes the connections. A new request starts again."""
        atexit.unregister(self.close)
        if pipeline := self._pipelines.pop(os.getpid(), None):
            pipeline.close()

    def _start(self) -> "_Pipeline":
        process = os.getpid()
        with self._start_locks.setdefault(process, threading.Lock()):
            if process not in self._pipelines:
                self._pipelines[process] = _Pipeline(self._make_inbox(), self._has_telemetry)
                atexit.register(self.close)
            return self._pipelines[process]


class _Pipeline:
    """A delivery's steps, with the threads and connections that one process has for them."""

    def __init__(self, inbox: Inbox, has_telemetry: bool) -> None:
        self.sources = inbox.config.sources
        self._memory = bodies.MemoryBudget()
        self._commits = GroupCommit(inbox.database)
        self._cleanup = ExitStack()
        self._cleanup.callback(inbox.database.engine.dispose)
        self._cleanup.callback(self._commits.stop)
        if has_telemetry:
            self._cleanup.callback(tracing.Tracing("web").stop)
            self._cleanup.callback(Heartbeat(inbox.database, "web").stop)

    def close(self) -> None:
        self._cleanup.close()

    def receive(
        self, source: Source, delivery: Delivery, body: bodies.Readable, length: int | None, started: float
    ) -> Response:
        """Fills in the delivery's body from `body`. Raises Refused."""
        if length is not None and length > source.max_body_bytes:
            raise bodies.too_large(source.max_body_bytes)
        if length is not None and length <= bodies.SMALL_BYTES:
            delivery.body = bodies.read_small(body, length)
            return self._accept(source, delivery, started)
        with (
            bodies.spooled(body, length, source.max_body_bytes) as (spool, size),
            self._memory.take(size, lambda: self._commits.is_failing),
        ):
            delivery.body = spool.read()
            return self._accept(source, delivery, started)

    def _accept(self, source: Source, delivery: Delivery, started: float) -> Response:
        now = time.time()
        verified = source.receive(delivery, now)
        if verified.handshake:
            reporting.handshake(source, verified)
            return _success(verified.handshake, verified)
        tracing.carry(verified.headers)
        results = self._store(
            VerifiedDelivery(source, verified, delivery.body, datetime.fromtimestamp(now, UTC))
        )
        is_new = any(result.is_new for result in results)
        reporting.stored(source, verified, results, is_new, time.perf_counter() - started)
        return _success(source.reply(is_new), verified)

    def _store(self, delivery: VerifiedDelivery) -> list[IngestResult]:
        try:
            results = self._commits.store(delivery)
        except Unavailable as error:
            event_id = delivery.verified.items[0].event_id
            log("error", role="web", source=delivery.source.name, event_id=event_id, error=str(error))
            raise Refused(503, "unavailable", "the delivery could not be stored; send it again") from None
        if any(result.is_contested for result in results):
            raise Refused(
                503, "contested", "another delivery under this ID is being confirmed; send it again"
            )
        return results


def _lower_case(headers: Mapping[str, str]) -> dict[str, str]:
    return {lower: headers[name] for name, lower in _lower_names(tuple(headers))}


@lru_cache(16)
def _lower_names(names: tuple[str, ...]) -> list[tuple[str, str]]:
    """Drops names with an underscore, as WSGI servers do, so that no sender can set `tracing.HEADER`."""
    return [(name, name.lower()) for name in names if "_" not in name]


def _success(reply: Reply, verified: Verified) -> Response:
    headers = {"Content-Type": reply.content_type, **(verified.reply_headers or {})}
    return Response(reply.status, headers, reply.body)


def _refusal(refusal: Refused) -> Response:
    body = _UNAUTHORIZED if refusal.status == 401 else msgspec.json.encode({"error": str(refusal)})
    headers = {"Content-Type": "application/json", **_REFUSAL_HEADERS.get(refusal.status, {})}
    return Response(refusal.status, headers, body)
