"""The call that every framework makes."""

import io
import json
import subprocess
import sys
from contextlib import closing

import pytest

from tests.support.sender import envelope, sign
from webhook_inbox.ingest import bodies
from webhook_inbox.ingest.receiver import Receiver
from webhook_inbox.telemetry import tracing

pytestmark = pytest.mark.parametrize("backend", ["sqlite"])


@pytest.fixture
def site(local):
    return local()


@pytest.fixture
def receive(site):
    with closing(Receiver(lambda: site.inbox, telemetry=False)) as receiver:
        yield lambda signed, body, length: receiver.receive("pay", "POST", "", signed.headers, body, length)


class Trickle(io.BytesIO):
    def read(self, size):
        return super().read(min(size, 7))


@pytest.mark.parametrize("size", [0, 50_000])
def test_a_body_is_read_in_any_pieces_and_never_past_its_length(site, receive, size):
    signed = sign(envelope("e1").ljust(size))
    body = Trickle(signed.body + b"the next request")
    answer = receive(signed, body, len(signed.body))
    assert answer == (202, {"Content-Type": "application/json"}, b'{"status":"accepted"}')
    assert (bytes(site.event("e1").raw_payload), body.tell()) == (signed.body, len(signed.body))


def test_a_body_that_is_out_of_time_gets_408(receive, monkeypatch):
    monkeypatch.setattr(bodies, "READ_SECONDS", 0)
    signed = sign(envelope("e1"))
    assert receive(signed, Trickle(signed.body), None).status == 408


def test_a_sender_cannot_set_the_stored_trace(site, receive):
    signed = sign(envelope("e1"))
    signed.headers |= {tracing.HEADER: "theirs", "X-Kept": "yes"}
    assert receive(signed, io.BytesIO(signed.body), None).status == 202
    [(headers,)] = site.sql("SELECT headers FROM webhook_deliveries")
    assert (json.loads(headers)["x-kept"], tracing.HEADER in headers) == ("yes", False)


IN_A_FORK = """
import io, os, sys
from webhook_inbox.ingest.receiver import Receiver
from tests.support.sender import envelope, sign

receiver = Receiver()

def post(name):
    signed = sign(envelope(name))
    return receiver.receive("pay", "POST", "", signed.headers, io.BytesIO(signed.body), None).status

assert post("before") == 202
if os.fork() == 0:
    sys.exit(post("child") != 202)
assert (os.wait()[1], post("after")) == (0, 202)
assert not {"flask", "werkzeug", "gevent", "alembic", "webhook_inbox.admin"} & set(sys.modules)
"""


def test_a_fork_starts_its_own_receiver_and_no_framework_is_imported(site, pytestconfig):
    subprocess.run([sys.executable, "-c", IN_A_FORK], cwd=pytestconfig.rootpath, check=True, timeout=60)
    assert set(site.statuses()) == {"before", "child", "after"}
