import subprocess
import sys
from contextlib import closing

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.support.destination import Destination
from tests.support.programs import ROOT
from tests.support.sender import envelope, sign
from tests.support.site import PAY
from tests.support.waiting import free_port
from webhook_inbox.telemetry import tracing

CONFIG = (
    PAY
    + """
[retry]
first_delay = 0.01

[handlers.ship]
source = "pay"
on = "event"
call = "hooks:ship"
"""
)
HOOKS = """
from opentelemetry import trace

def ship(event, session):
    if event.id == "retried" and event.attempt == 1:
        raise LookupError(event.payload["data"]["card"])
    with trace.get_tracer("shop").start_as_current_span("book a courier"):
        pass
"""


@pytest.fixture
def collector():
    with closing(Destination()) as server:
        yield server


def spans(collector):
    return [
        span
        for request in collector.requests
        for resource in ExportTraceServiceRequest.FromString(request.body).resource_spans
        for scope in resource.scope_spans
        for span in scope.spans
    ]


def attribute(span, name):
    return next((each.value.string_value for each in span.attributes if each.key == name), None)


def tree(span, everything):
    children = [
        each for each in everything if (each.trace_id, each.parent_span_id) == (span.trace_id, span.span_id)
    ]
    children.sort(key=lambda each: each.start_time_unix_nano)
    label = " ".join(
        filter(None, [span.name, attribute(span, "webhook.result"), attribute(span, "error.type")])
    )
    return [
        label,
        *(tree(each, everything) for each in children if attribute(each, "webhook.result") != "deferred"),
    ]


def test_one_trace_runs_from_the_request_through_a_retry_to_the_handler(deploy, collector):
    # Longer than the test, so that the spans also show that stopping sends them.
    env = {"OTEL_EXPORTER_OTLP_ENDPOINT": collector.url, "OTEL_BSP_SCHEDULE_DELAY": "600000"}
    site = deploy(config=CONFIG, hooks=HOOKS, env=env).up()
    site.send("retried", data={"card": "4242-private"})
    claimed = sign(envelope("plain", resource_id="r2"))
    claimed.headers["traceparent"] = f"00-{'1' * 32}-{'2' * 16}-00"
    site.post(claimed)
    site.post(sign(envelope("forged"), secret="wrong"))
    site.settle()
    # gunicorn would wait for an idle connection, and be killed over it.
    site.http.connection_from_url(site.url).close()
    for process in site.processes.values():
        process.stop()

    found = spans(collector)
    traces = {
        attribute(each, "webhook.event_id"): tree(each, found) for each in found if not each.parent_span_id
    }
    success = ["process processed", ["handler ship", ["book a courier"]]]
    assert traces == {
        "retried": [
            "receive accepted",
            ["process failed LookupError", ["handler ship LookupError"]],
            success,
        ],
        "plain": ["receive accepted", success],
        None: ["receive bad_signature"],
    }
    assert not any(b"4242-private" in request.body for request in collector.requests)


@pytest.mark.parametrize("backend", ["sqlite"])
def test_events_run_while_the_collector_is_down(deploy):
    env = {"OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{free_port()}", "OTEL_BSP_SCHEDULE_DELAY": "10"}
    site = deploy(config=CONFIG, hooks=HOOKS, env=env).up()
    for name in ("e1", "e2", "e3"):
        assert site.send(name) == 202
        site.wait_for(name)


@pytest.mark.parametrize("backend", ["sqlite"])
def test_when_off_nothing_is_imported_or_stored(local):
    site = local()
    site.send("e1")
    assert tracing.HEADER not in site.sql("SELECT headers FROM webhook_deliveries")[0][0]
    code = "import sys, celery, tasks, wsgi; celery.signals.worker_process_init.send(None)\n"
    code += "print('opentelemetry' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True, cwd=ROOT).strip() == "False"


@pytest.mark.parametrize("backend", ["sqlite"])
def test_without_the_extra_it_says_so_and_goes_on(local, monkeypatch, logged):
    site = local(env={"OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{free_port()}"})
    monkeypatch.setitem(sys.modules, "opentelemetry.sdk", None)
    tracing.Tracing("web").stop()
    assert "install webhook-inbox[otel]" in logged()[-1]["error"]
    assert site.cli_json("check")["checks"][-1]["evidence"] == tracing.MISSING
