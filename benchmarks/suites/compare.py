"""The inbox beside the plain design, dj-stripe and an empty Flask route: in turns, with medians."""

import statistics
import subprocess
import uuid
from functools import partial
from pathlib import Path

from benchmarks.harness import chart, load, report, workload
from benchmarks.harness.lab import INSERTING, WARM_UP
from tests.support.processes import Process
from tests.support.programs import ROOT
from tests.support.waiting import is_listening

RIVALS = Path(__file__).parents[1] / "rivals"
DJ_STRIPE = ROOT / "build" / "dj-stripe" / "bin"


def inbox(lab, has_handler=False):
    events = lab.sized(40_000)
    with lab.inbox(workload.source() + INSERTING * has_handler) as site:
        site.warm_up()
        seconds = site.seconds_to_process(workload.quotes(events))
        site.expect_quotes(WARM_UP + events)
        _expect_effects(site, (WARM_UP + events) * has_handler)
    return events / seconds


def acknowledgements(lab):
    events = lab.sized(50_000)
    with lab.inbox() as site:
        site.warm_up()
        site.processes["worker"].stop()
        outcome = load.run(site.port, workload.quotes(events)).expect(202)
        assert (
            site.count("webhook_events WHERE status = 'received'") == site.count("webhook_outbox") == events
        )
    return outcome.rate


def plain(lab, has_handler=False):
    events = lab.sized(4000)
    with lab.site(env={"PYTHONPATH": str(RIVALS), "WITH_HANDLER": "1" * has_handler}) as site:
        site.unfinished = "SELECT 1 FROM events WHERE processed_at IS NULL LIMIT 1"
        site.run("python", "-m", "plain", "migrate")
        _start(site, "relay", site.bin / "python", "-m", "plain", "relay")
        quiet = ["--without-gossip", "--without-mingle", "--without-heartbeat"]
        _start(site, "worker", site.bin / "celery", "-A", "plain.celery", "worker", "--concurrency=2", *quiet)
        _serve(site, site.bin, "--workers=5", "plain:app")
        site.warm_up()
        seconds = site.seconds_to_process(workload.quotes(events))
        states = site.sql("SELECT state, count(*) FROM resources GROUP BY state")
        assert states == [(workload.LAST_STATE, (WARM_UP + events) // 4)], states
        _expect_effects(site, (WARM_UP + events) * has_handler)
    return events / seconds


def dj_stripe(lab):
    events, endpoint = lab.sized(3000), str(uuid.uuid4())
    with lab.site(env={"PYTHONPATH": str(RIVALS), "ENDPOINT": endpoint}) as site:
        site.env["OWN_URL"] = site.url
        site.unfinished = "SELECT 1 FROM djstripe_webhookeventtrigger WHERE NOT processed LIMIT 1"
        subprocess.run([DJ_STRIPE / "python", "-m", "dj_stripe"], check=True, **site.process_options)
        _serve(site, DJ_STRIPE, "--workers=5", "dj_stripe:app")
        site.warm_up(path := f"/stripe/webhook/{endpoint}/")
        seconds = site.seconds_to_process(workload.quotes(events, path))
        assert site.count("djstripe_event") == WARM_UP + events
    return events / seconds


def ceiling(lab):
    with lab.site(env={"PYTHONPATH": str(RIVALS)}) as site:
        site.unfinished = "SELECT 1 WHERE false"
        _serve(site, site.bin, "--config=python:ceiling_conf", "ceiling:app")
        site.warm_up()
        return load.run(site.port, workload.quotes(lab.sized(80_000))).expect().rate


def _start(site, name, *command):
    site.processes[name] = Process(command, site.folder / f"{name}.log", **site.process_options)


def _serve(site, programs, *arguments):
    _start(
        site, "web", programs / "gunicorn", f"--bind=127.0.0.1:{site.port}", "--no-control-socket", *arguments
    )
    site.wait_until(lambda: is_listening(site.port))


def _expect_effects(site, events):
    assert site.sql("SELECT count(*), count(DISTINCT event_id) FROM effects") == [(events, events)]


CONTENDERS = {
    "Webhook Inbox": inbox,
    "Plain design": plain,
    "dj-stripe": dj_stripe,
    "Webhook Inbox, inserting handler": partial(inbox, has_handler=True),
    "Plain design, inserting handler": partial(plain, has_handler=True),
    "Webhook Inbox, acknowledgements only": acknowledgements,
    "Empty Flask route": ceiling,
}
RATIOS = [(0, 1), (0, 2), (3, 4), (5, 6)]


def run(lab, options):
    rates = {name: [] for name in CONTENDERS}
    for _ in range(options.rounds):
        for name, contender in CONTENDERS.items():
            rates[name].append(contender(lab))
    medians = {name: statistics.median(each) for name, each in rates.items()}
    report.table("Contender", "Median a second", "Lowest", "Highest")
    for name, each in rates.items():
        report.row(name, medians[name], min(each), max(each))
    report.table("Comparison", "Ratio")
    names = list(CONTENDERS)
    for ours, theirs in ((names[one], names[other]) for one, other in RATIOS):
        report.row(f"{ours} / {theirs}", f"{medians[ours] / medians[theirs]:.2f}")
    if options.chart:
        options.chart.write_text(
            chart.bars("Events a second, received to processed", list(medians.items())[:5])
        )
