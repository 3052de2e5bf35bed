import json
import logging
import os
import socket
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from tests.support.processes import Process
from tests.support.site import PAY
from tests.support.waiting import wait_until
from webhook_inbox.telemetry.log import log

TALKATIVE = """
[handlers.talk]
source = "pay"
on = "event"
call = "shop:talk"

[app]
flask = "shop:app"
"""
SHOP = """
import flask, logging, logging.config

logging.config.dictConfig({
    "version": 1,
    "disable_existing_loggers": True,
    "handlers": {"console": {"class": "logging.StreamHandler"}},
    "root": {"handlers": ["console"], "level": "INFO"},
    "loggers": {"webhook_inbox": {"handlers": ["console"]}},
})
app = flask.Flask("shop")

def talk(event, session):
    print("printed", event.id)
    logging.info("logged %s", event.id)
"""
PRELUDE = """
import os, sys
from webhook_inbox.telemetry import streams
from webhook_inbox.telemetry.log import log, log_to_standard_output
log_to_standard_output()
"""


@pytest.mark.parametrize(
    ("kind", "fields", "level"),
    [
        ("delivery", {"result": "new", "event_id": "é\n"}, logging.INFO),
        ("delivery", {"result": "new", "quarantined": "twin"}, logging.WARNING),
        ("delivery", {"result": "refused"}, logging.WARNING),
        ("forward", {"result": "delivered", "error": None}, logging.INFO),
        ("outcome", {"result": "failed", "error": "KeyError"}, logging.WARNING),
        ("outcome", {"result": "dead", "error": "KeyError"}, logging.ERROR),
        ("error", {"name": "not the logger's", "error": "100%s"}, logging.ERROR),
    ],
)
def test_a_host_gets_a_record_with_a_level_and_the_fields(logged, caplog, capfd, kind, fields, level):
    log(kind, **fields)
    [record], [line] = caplog.records, logged()
    assert (record.levelno, record.kind, record.fields) == (level, kind, fields)
    assert line == {"time": line["time"], "log": kind} | fields
    assert capfd.readouterr() == ("", "")


def start(script, **options):
    return subprocess.Popen([sys.executable, "-c", PRELUDE + script], stdout=subprocess.PIPE, **options)


@pytest.mark.parametrize("backend", ["sqlite"])
def test_a_role_also_gives_its_lines_to_a_handler_on_our_logger(deploy):
    hooks = """
        import logging
        logging.getLogger("webhook_inbox").addHandler(logging.FileHandler("routed"))
        def act(event, session): raise ValueError
    """
    site = deploy(
        config=PAY + '[handlers.act]\nsource = "pay"\non = "event"\ncall = "hooks:act"', hooks=hooks
    ).up()
    site.send("a")
    site.wait_until(lambda: '"result":"failed"' in (site.folder / "routed").read_text())
    site.wait_until(lambda: '"result":"failed"' in site.logs())


def test_forks_that_share_a_pipe_write_every_line_whole_and_once():
    script = """
log("before", n=0)
os.fork(), os.fork()
for n in range(5000):
    log("after", n=n, padding="x" * (n % 700))
"""
    lines = map(json.loads, start(script).communicate(timeout=60)[0].splitlines())
    counts = Counter((line["log"], line["n"]) for line in lines)
    assert counts == {("before", 0): 1} | {("after", n): 4 for n in range(5000)}


def test_lines_beyond_the_buffer_are_dropped_and_counted():
    script = """
streams.BUFFER_BYTES = 10_000
for n in range(5000):
    log("line", n=n)
print("not blocked", file=sys.stderr)
sys.stdin.read()
"""
    process = start(script, stdin=subprocess.PIPE, stderr=subprocess.PIPE)
    assert process.stderr.readline() == b"not blocked\n"
    lines = [*map(json.loads, process.communicate(timeout=60)[0].splitlines())]
    dropped = sum(line.get("dropped_lines", 0) for line in lines)
    assert 0 < dropped == 5000 - sum(line["log"] == "line" for line in lines)


def test_a_reader_that_never_returns_does_not_keep_a_process_from_ending():
    with start("for n in range(5000): log('line', n=n)", stderr=subprocess.STDOUT) as process:
        assert process.wait(60) == 0


def fill(pipe):
    with open(os.open(pipe, os.O_WRONLY | os.O_NONBLOCK), "wb", 0) as filler:
        while filler.write(b"\n"):
            pass


@pytest.mark.parametrize("backend", ["postgresql"])
def test_every_role_stops_while_its_output_is_not_read(deploy):
    site = deploy(env={"WEB_CONCURRENCY": "1"})
    os.mkfifo(pipe := site.folder / "pipe")
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)):
        command = [site.bin / "webhook-inbox", "serve", "--bind", f"127.0.0.1:{site.port}"]
        serving = Process(command, pipe, **site.process_options)
        try:
            site.wait_ready()
            assert site.send("e1") == 202
            site.wait_for("e1")
            fill(pipe)
            site.http.clear()
            assert serving.stop() == 0
        finally:
            serving.kill()


def test_every_role_works_on_while_its_output_is_not_read_and_then_logs_each_line_once(deploy):
    site = deploy(config=PAY + TALKATIVE, env={"WEB_CONCURRENCY": "1"})
    (site.folder / "shop.py").write_text(SHOP)
    os.mkfifo(pipe := site.folder / "pipe")
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    command = [site.bin / "webhook-inbox", "serve", "--bind", f"127.0.0.1:{site.port}"]
    serving = Process(command, pipe, **site.process_options)
    try:
        site.wait_ready()
        fill(pipe)
        # gunicorn logs this on standard error.
        with socket.create_connection(("127.0.0.1", site.port)) as client, suppress(ConnectionError):
            client.sendall(b"not HTTP\r\n\r\n")
            client.recv(1000)
        events = [f"e{number}" for number in range(30)]
        assert {site.send(event) for event in events} == {202}
        site.settle()
        assert {*site.statuses().values()} == {"processed"}

        site.http.clear()
        os.set_blocking(reader, True)
        with open(reader) as output, ThreadPoolExecutor() as pool:
            reading = pool.submit(output.read)
            assert serving.stop() == 0
            wait_until(reading.done)
    finally:
        serving.kill()
    lines = reading.result().splitlines()
    ours = [json.loads(line) for line in lines if '"log":' in line]
    for kind in ("delivery", "outcome"):
        assert sorted(line["event_id"] for line in ours if line["log"] == kind) == sorted(events)
    for word in ("printed", "logged"):
        assert sorted(line.split()[1] for line in lines if line.startswith(word)) == sorted(events)
    assert [line for line in lines if "Invalid request" in line]
