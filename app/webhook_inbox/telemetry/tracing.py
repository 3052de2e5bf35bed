"""Optional OpenTelemetry. Until `Tracing` finds it wanted, nothing of it is imported, and no span is made.

A message holds many events, so a trace can't travel in Celery's headers. It is stored with the delivery,
and so also reaches retries and replays. As in the log, no payload and no error's text goes into a span.
"""

import os
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from webhook_inbox.providers.delivery import Refused
from webhook_inbox.telemetry.log import log

if TYPE_CHECKING:
    from opentelemetry.trace import Span, Tracer

# Among a delivery's stored headers. No sender can set it, since their names never keep an underscore.
HEADER = "inbox_traceparent"
MISSING = "an OTLP endpoint is set, but nothing is traced: install webhook-inbox[otel]"

_OFF: AbstractContextManager[None] = nullcontext()
_tracer: "Tracer | None" = None


def is_wanted() -> bool:
    endpoints = ("OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")
    return any(map(os.environ.get, endpoints)) and os.environ.get("OTEL_SDK_DISABLED", "").lower() != "true"


def is_installed() -> bool:
    try:
        return all(map(find_spec, ("opentelemetry.sdk", "opentelemetry.exporter.otlp.proto.http")))
    except ImportError:
        return False


class Tracing:
    """A process's tracer, if tracing is on. Make it after the fork."""

    def __init__(self, role: str) -> None:
        global _tracer
        self._provider: Any = None
        if is_wanted() and not is_installed():
            log("error", role=role, error=MISSING)
        elif is_wanted():
            self._provider = _make_provider(role)
            _tracer = self._provider.get_tracer("webhook-inbox")

    def stop(self) -> None:
        """Sends the last spans. Celery's processes end without running exit hooks."""
        if self._provider:
            self._provider.shutdown()


def _make_provider(role: str) -> Any:
    from opentelemetry import trace
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    name = os.environ.get("OTEL_SERVICE_NAME") or "webhook-inbox"
    provider = TracerProvider(resource=Resource.create({"service.name": name, "webhook.role": role}))
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    # So that handlers' own spans are sent too, unless their module has seen to that.
    if role == "worker" and isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider):
        trace.set_tracer_provider(provider)
    return provider


def span(name: str, kind: str = "INTERNAL", **attributes: Any) -> AbstractContextManager[None]:
    """A child of the current span, if there is one."""
    return _OFF if _tracer is None else _active(_begin(name, kind, None, attributes), end=True)


def carry(headers: dict[str, str]) -> None:
    """Adds the current span to the headers that are about to be stored."""
    if _tracer:
        carrier: dict[str, str] = {}
        _propagator().inject(carrier)
        headers[HEADER] = carrier.get("traceparent", "")


def note(**attributes: Any) -> None:
    """Sets attributes on the current span."""
    if _tracer:
        from opentelemetry import trace

        _describe(trace.get_current_span(), attributes)


class Attempts:
    """The spans of the events that share a transaction. They end with it, so a failed commit fails them."""

    def __init__(self) -> None:
        self._spans: list[Span] = []

    def __enter__(self) -> "Attempts":
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        for each in self._spans:
            if kind:
                _describe(each, {"error": kind.__name__})
            each.end()

    def of(self, headers: Mapping[str, str] | None, **attributes: Any) -> AbstractContextManager[None]:
        """Continues the trace of the request that brought these stored headers."""
        if _tracer is None:
            return _OFF
        parent = _propagator().extract({"traceparent": (headers or {}).get(HEADER, "")})
        self._spans.append(_begin("process", "CONSUMER", parent, attributes))
        return _active(self._spans[-1], end=False)


def _propagator() -> Any:
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    return TraceContextTextMapPropagator()


def _begin(name: str, kind: str, parent: Any, attributes: dict[str, Any]) -> "Span":
    from opentelemetry.trace import SpanKind

    assert _tracer
    begun = _tracer.start_span(name, parent, SpanKind[kind])
    _describe(begun, attributes)
    return begun


@contextmanager
def _active(current: "Span", *, end: bool) -> Iterator[None]:
    from opentelemetry.trace import use_span

    with use_span(current, end, record_exception=False, set_status_on_exception=False):
        try:
            yield
        except BaseException as error:
            # A refusal has a reason of ours, from a small fixed set.
            cause = error.reason if isinstance(error, Refused) else type(error).__name__
            _describe(current, {"error": str(cause)})
            raise


def _describe(described: "Span", attributes: dict[str, Any]) -> None:
    """`error` names the kind of error, and marks the span as failed."""
    from opentelemetry.trace import StatusCode

    for name, value in attributes.items():
        if name == "error" and value:
            described.set_attribute("error.type", value)
            described.set_status(StatusCode.ERROR)
        elif value is not None:
            described.set_attribute(f"webhook.{name}", value if isinstance(value, int) else str(value))
