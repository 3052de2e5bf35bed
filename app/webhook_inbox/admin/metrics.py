"""/metrics. Every figure is read from the database, so any process gives those of the whole deployment."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import accumulate, product

from flask import Blueprint, Response
from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4
from prometheus_client.registry import Collector

from webhook_inbox.admin.admin_limits import inbox
from webhook_inbox.operations import forwards, refusals, stats, traffic
from webhook_inbox.operations.events import Record
from webhook_inbox.operations.overview import last_expiry
from webhook_inbox.telemetry.counters import BUCKET_LABELS

Counts = dict[tuple[str, str], float]

blueprint = Blueprint("metrics", __name__)


@dataclass(frozen=True)
class _Counter:
    name: str
    help: str
    # What the counter's source and label are called, as far as it has them.
    labels: tuple[str, ...] = ()
    # These start at zero, since Prometheus sees no increase in a series' first sample.
    expected: tuple[str, ...] = ()


_COUNTERS = (
    _Counter(
        "deliveries", "Requests, by result.", ("source", "result"), ("accepted", "duplicate", "refused")
    ),
    _Counter("refusals", "Refused requests, by reason.", ("source", "reason"), ("unavailable",)),
    _Counter("duplicates", "Events that were stored already.", ("source", "body"), ("same", "different")),
    _Counter(
        "outcomes",
        "How attempts to process an event ended.",
        ("source", "outcome"),
        ("applied", "unchanged", "stale", "processed", "ignored", "failed", "dead", "quarantined"),
    ),
    _Counter("handler_failures", "Attempts that failed.", ("source", "event_type")),
    _Counter("passed_over", "`first` handlers that a greater event shut out.", ("source", "handler")),
    _Counter(
        "forwards",
        "How attempts to forward an event, or to call an after_commit handler, ended.",
        ("destination", "result"),
        ("delivered", "failed", "dead"),
    ),
    _Counter("failed_publishes", "Times that the relay could not reach the broker."),
    _Counter("admin_failures", "Wrong admin tokens."),
)
_REFUSALS = (
    ("invalid_signatures", "Requests that were not authentic.", refusals.SIGNATURE),
    ("out_of_window_timestamps", "Requests that were signed too long ago, or ahead.", refusals.TIME),
)
_HISTOGRAMS = {
    "acknowledgement_seconds": "From a request's start to its commit.",
    "processing_seconds": "From an event's arrival to its being done.",
    "forward_seconds": "How long a request to a destination, or an after_commit call, took.",
}
_DESTINATION_GAUGES: tuple[tuple[str, str, Callable[[Record], float]], ...] = (
    ("oldest_waiting_seconds", "The longest wait of a forward.", lambda each: each["oldest_waiting_seconds"]),
    ("breaker_open", "1 until a delivery succeeds again.", lambda each: each["breaker"] != "closed"),
    ("paused", "1 while the destination is paused.", lambda each: each["paused"]),
)


@blueprint.get("/metrics")
def metrics() -> Response:
    return Response(generate_latest(_Deployment()), content_type=CONTENT_TYPE_PLAIN_0_0_4)


class _Deployment(Collector):
    def collect(self) -> Iterator[Metric]:
        configured = inbox.config_without_secrets.sources
        with inbox.database.connect() as connection:
            totals, processes = traffic.totals(connection), stats.processes(connection)
            sources = stats.by_source(connection, list(configured))
        destinations = forwards.destinations(inbox)
        known = {"source": list(configured), "destination": [each["destination"] for each in destinations]}
        for counter in _COUNTERS:
            zeros = product(known[counter.labels[0]], counter.expected) if counter.labels else [("", "")]
            yield _counter(counter, dict.fromkeys(zeros, 0.0) | totals[counter.name])
        for name, help, reasons in _REFUSALS:
            counts: Counts = {
                (source, ""): sum(totals["refusals"].get((source, reason), 0) for reason in reasons)
                for source in configured
            }
            yield _counter(_Counter(name, help, ("source",)), counts)
        for name, help in _HISTOGRAMS.items():
            yield _histogram(name, help, totals[name])

        by_status = [(name, *count) for name, each in sources.items() for count in each["events"].items()]
        yield _gauge("events", "Unfinished events.", ("source", "status"), by_status)
        backlog = [(name, sum(each["events"][s] for s in stats.WAITING)) for name, each in sources.items()]
        yield _gauge("backlog_events", "Events that wait for a worker or a retry.", ("source",), backlog)
        for name, help in (
            ("oldest_unprocessed_seconds", "The longest wait in the backlog."),
            ("oldest_untried_seconds", "The longest wait for a first attempt."),
            ("paused", "1 while the source is paused."),
        ):
            yield _gauge(name, help, ("source",), ((source, each[name]) for source, each in sources.items()))
        yield _gauge("processes", "Processes that are alive.", ("role",), processes.items())
        expiries = [
            (name, end.timestamp()) for name, each in configured.items() if (end := last_expiry(each))
        ]
        yield _gauge(
            "keys_expiry_timestamp_seconds", "When the source's last key expires.", ("source",), expiries
        )
        yield from _destination_gauges(destinations)


def _destination_gauges(destinations: list[Record]) -> Iterator[Metric]:
    by_status = [
        (each["destination"], status, each[status])
        for each, status in product(destinations, ("waiting", "failed", "dead"))
    ]
    yield _gauge("destination_forwards", "Undelivered forwards.", ("destination", "status"), by_status)
    for name, help, read in _DESTINATION_GAUGES:
        samples = ((each["destination"], read(each)) for each in destinations)
        yield _gauge(f"destination_{name}", help, ("destination",), samples)


def _counter(counter: _Counter, counts: Counts) -> Metric:
    family = CounterMetricFamily(f"inbox_{counter.name}", counter.help, labels=counter.labels)
    for labels, value in sorted(counts.items()):
        family.add_metric(labels, value)
    return family


def _histogram(name: str, help: str, counts: Counts) -> Metric:
    running = accumulate(counts.get(("", label), 0) for label in BUCKET_LABELS)
    buckets = list(zip(BUCKET_LABELS, running, strict=True))
    return HistogramMetricFamily(f"inbox_{name}", help, buckets, counts.get(("", "sum"), 0))


def _gauge(
    name: str, help: str, labels: tuple[str, ...], samples: Iterable[tuple[str | float, ...]]
) -> Metric:
    """Each sample is its labels' values, and then its own."""
    family = GaugeMetricFamily(f"inbox_{name}", help, labels=labels)
    for *values, value in samples:
        family.add_metric(list(map(str, values)), float(value))
    return family
