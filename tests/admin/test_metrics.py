"""/metrics, and the alert rules that read it."""

import json
import re

import pytest

from tests.admin.promtool import promtool
from tests.admin.shop import BEARER, samples
from tests.support.programs import ROOT
from tests.support.sender import envelope, sign
from tests.support.waiting import free_port

RULES = ROOT / "docs" / "alerts.yml"
PAY = {"source": "pay"}
ERP = {"destination": "erp"}
# For each alert: its labels, and series with their values when all is well and when it should fire.
ALERTS = {
    "InboxDown": ({}, {'inbox_processes{role="web"}': ("1x30", "1 stale")}),
    "InboxCannotStore": (
        PAY,
        {'inbox_refusals_total{source="pay",reason="unavailable"}': ("3x30", "0x18 1x9")},
    ),
    "InboxRoleMissing": ({"role": "relay"}, {'inbox_processes{role="relay"}': ("1x18 0 1x9", "0x30")}),
    "InboxCannotPublish": ({}, {"inbox_failed_publishes_total": ("0x19 1x9", "0+60x30")}),
    "InboxBacklogOld": (
        PAY,
        {
            'inbox_oldest_untried_seconds{source="pay"}': ("0+60x30", "0+60x30"),
            'inbox_paused{source="pay"}': ("1x30", "0x30"),
        },
    ),
    "InboxSignaturesFailing": (
        PAY,
        {
            'inbox_invalid_signatures_total{source="pay"}': ("0+2x30", "0+2x30"),
            'inbox_deliveries_total{source="pay",result="accepted"}': ("0+100x30", "7x30"),
        },
    ),
    "InboxTimestampsOutOfWindow": (
        PAY,
        {'inbox_out_of_window_timestamps_total{source="pay"}': ("9x30", "0+1x30")},
    ),
    "InboxEventsStuck": (PAY, {'inbox_oldest_unprocessed_seconds{source="pay"}': ("0+60x30", "3000+60x30")}),
    "InboxHandlersFailing": (
        PAY | {"event_type": "t"},
        {'inbox_handler_failures_total{source="pay",event_type="t"}': ("1x12 2x18", "0+1x30")},
    ),
    "InboxEventsHeld": (
        PAY | {"status": "dead"},
        {'inbox_events{source="pay",status="dead"}': ("0x30", "1x30")},
    ),
    "InboxDestinationDown": (
        ERP,
        {
            'inbox_destination_breaker_open{destination="erp"}': ("0x17 1x12", "1x30"),
            'inbox_destination_paused{destination="erp"}': ("0x30", "0x30"),
        },
    ),
    "InboxForwardsStuck": (
        ERP,
        {'inbox_destination_oldest_waiting_seconds{destination="erp"}': ("0+30x30", "600+60x30")},
    ),
    "InboxForwardsDead": (
        ERP,
        {'inbox_destination_forwards{destination="erp",status="dead"}': ("0x30", "1x30")},
    ),
    "InboxAcknowledgementsSlow": (
        {},
        {
            'inbox_acknowledgement_seconds_bucket{le="1"}': ("0+100x30", "0+90x30"),
            'inbox_acknowledgement_seconds_bucket{le="2.5"}': ("0+100x30", "0+100x30"),
            'inbox_acknowledgement_seconds_bucket{le="+Inf"}': ("0+100x30", "0+100x30"),
        },
    ),
    "InboxKeysExpiring": (
        PAY,
        {'inbox_keys_expiry_timestamp_seconds{source="pay"}': ("9000000x30", "90000x30")},
    ),
}


def test_what_happens_is_counted(site, operator):
    assert samples(operator.get("/metrics").text)["inbox_invalid_signatures_total", "pay"] == 0
    site.send("e1")
    site.send("e1")
    site.send("e2", "order.created", data={"raise": "KeyError"})
    site.post(sign(envelope("e3"), secret="another"))
    site.post(sign(envelope("e3"), age=900))
    site.send("e3", source="made-up")
    site.settle()
    site.send("e4")
    site.sql("UPDATE webhook_outbox SET queued_at = '2020-01-01 00:00:00.000000'")

    text = operator.get("/metrics").text
    assert "made-up" not in text
    found = samples(text)
    expected = {
        ("inbox_deliveries_total", "accepted", "pay"): 3,
        ("inbox_deliveries_total", "refused", "pay"): 2,
        ("inbox_invalid_signatures_total", "pay"): 1,
        ("inbox_out_of_window_timestamps_total", "pay"): 1,
        ("inbox_duplicates_total", "same", "pay"): 1,
        ("inbox_failed_publishes_total",): 0,
        ("inbox_handler_failures_total", "order.created", "pay"): 1,
        ("inbox_outcomes_total", "applied", "pay"): 1,
        ("inbox_acknowledgement_seconds_bucket", "+Inf"): 4,
        ("inbox_processing_seconds_count",): 1,
        ("inbox_events", "pay", "dead"): 1,
        ("inbox_backlog_events", "pay"): 1,
        ("inbox_processes", "worker"): 0,
    }
    assert {key: found.get(key) for key in expected} == expected
    assert found["inbox_oldest_unprocessed_seconds", "pay"] > 86400
    promtool("check", "metrics", input=text)


@pytest.mark.parametrize("backend", ["postgresql"])
def test_any_web_process_gives_the_counts_of_all(deploy):
    site, port = deploy(env={"WEB_CONCURRENCY": "1"}).up(), free_port()
    site.start("web", name="second", port=port)
    site.wait_ready(port)
    for number in range(6):
        site.post(sign(envelope(f"e{number}", resource_id=f"r{number}")), port=(site.port, port)[number % 2])
    expected = {
        ("inbox_deliveries_total", "accepted", "pay"): 6,
        ("inbox_outcomes_total", "applied", "pay"): 6,
        ("inbox_processes", "web"): 2,
        ("inbox_processes", "relay"): 1,
    }

    def is_complete(port):
        answer = site.http.request("GET", f"http://127.0.0.1:{port}/metrics", headers=BEARER)
        return samples(answer.data.decode()).items() >= expected.items()

    assert site.wait_until(lambda: is_complete(site.port) and is_complete(port))


def test_each_alert_fires_when_it_should_and_only_then(tmp_path):
    promtool("check", "rules", "--lint-fatal", RULES)
    tests = []
    for name, (labels, series) in ALERTS.items():
        for fires in (False, True):
            # Two targets report the same deployment, and must give one alert.
            scraped = [
                {
                    "series": f'{key.removesuffix("}")}{"," if "{" in key else "{"}instance="{host}"}}',
                    "values": values[fires],
                }
                for key, values in series.items()
                for host in "ab"
            ]
            firing = f'ALERTS{{alertname="{name}",alertstate="firing"}}'
            expression = f"count without (alertname, alertstate, severity) ({firing})"
            sample = {
                "labels": "{" + ",".join(f'{key}="{value}"' for key, value in labels.items()) + "}",
                "value": 1,
            }
            check = {"expr": expression, "eval_time": "20m", "exp_samples": [sample] * fires}
            tests.append({"interval": "1m", "input_series": scraped, "promql_expr_test": [check]})
    (tmp_path / "tests.yml").write_text(json.dumps({"rule_files": [str(RULES)], "tests": tests}))
    promtool("test", "rules", tmp_path / "tests.yml")


@pytest.mark.parametrize("backend", ["sqlite"])
def test_rules_metrics_and_manual_agree(operator):
    rules, manual = RULES.read_text(), (ROOT / "docs" / "metrics.md").read_text()
    served = set(re.findall(r"# TYPE (\w+)", operator.get("/metrics").text))
    assert {name.removesuffix("_bucket") for name in re.findall(r"inbox_\w+", rules)} <= served
    assert set(re.findall(r"alert: (\w+)", rules)) == set(ALERTS)
    assert [name for name in (*served, *ALERTS) if f"`{name}`" not in manual] == []
