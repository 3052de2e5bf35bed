"""Every command line in the manual runs, and the reference leaves no command out."""

import re
import shlex
from contextlib import closing

import pytest

from tests.manual.pages import MANUAL, blocks, prose, section
from tests.providers.rig import serving
from tests.support.destination import FORWARD_SECRET, Destination
from tests.support.processes import Process
from tests.support.programs import ROOT
from tests.support.waiting import free_port, is_listening
from webhook_inbox.cli.main import inbox_commands
from webhook_inbox.cli.send import send

CONFIG = """
[sources]
demo = {{ provider = "generic", keys = [{{ id = "1", env = "DEMO_SECRET" }}] }}
payments = {{ provider = "generic", keys = [{{ id = "1", env = "PAY_SECRET" }}] }}
stripe = {{ provider = "stripe", keys = [{{ id = "1", env = "STRIPE_SECRET" }}] }}

[handlers.orders]
source = "payments"
on = "event"
forward = "{url}"
secret_env = "ORDERS_SECRET"
"""
SECRETS = {"DEMO_SECRET": "d" * 32, "STRIPE_SECRET": "whsec_" + "s" * 32, "ORDERS_SECRET": FORWARD_SECRET}
PLACEHOLDERS = {
    "EVENT_ID": "evt_1",
    "RESOURCE_ID": "order-1",
    "ROLE": "worker",
    "SOURCE": "payments",
    "TEXT": "order",
}
# Prose names some commands without their arguments.
NAMES_ONLY = {"COMMAND", "…", "discard", "show"}
NEED_PROCESSES = {"serve", "web", "relay", "worker", "alive", "tail"}
REFERENCE = section(ROOT / "docs/api.md", "Commands")


def written(page):
    lines = [line for block in blocks(page.read_text(), "sh") for line in block.splitlines()]
    for line in lines + re.findall(r"`([^`]+)`", prose(page)):
        if found := re.search(r"(?:flask inbox|webhook-inbox) ([^#>]+)", line):
            yield " ".join(found[1].split())


def arguments(line):
    """With every optional part, and a value for each placeholder."""
    return [PLACEHOLDERS.get(word, word) for word in shlex.split(re.sub(r"[\[\]]", "", line))]


LINES = sorted({line for page in MANUAL for line in written(page)} - NAMES_ONLY)
BRIEF = [line for line in LINES if line.split()[0] not in NEED_PROCESSES]


def starting_with(command):
    found = [arguments(line) for line in LINES if line.split()[0] == command]
    assert found
    return found


@pytest.fixture
def options():
    with closing(Destination()) as destination:
        yield {"config": CONFIG.format(url=destination.url), "env": SECRETS}


@pytest.mark.parametrize("backend", ["sqlite"])
@pytest.mark.parametrize("line", BRIEF)
def test_a_command_runs(local, options, monkeypatch, line):
    site = local(**options)
    with serving(site.client.application) as url:
        monkeypatch.setenv("INBOX_URL", url)
        site.cli("send", "payments", "--id", "evt_1", "--resource", "order-1")
        site.cli("send", "demo", "--resource", "order-1")
        site.cli("send", "stripe", "--resource", "in_1", "--type", "invoice.paid")
        site.settle()
        if line.startswith("forwards"):
            site.sql("UPDATE webhook_forwards SET status = 'dead'")
        done = site.cli(*arguments(line), input="y\n", check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout or done.stderr


@pytest.mark.parametrize("backend", ["sqlite"])
@pytest.mark.parametrize("role", ["serve", "web"])
def test_a_server_runs(deploy, options, role):
    site = deploy(**options)
    site.cli("migrate")
    for command in starting_with(role):
        addresses = {word: free_port() for word in command if ":" in word}
        ports = list(addresses.values()) or [site.port]
        extra = [f"127.0.0.1:{addresses[word]}" if word in addresses else word for word in command[1:]]
        server = site.start(role, *extra)
        for port in ports:
            site.wait_ready(port)
        site.http.clear()
        assert server.stop() == 0
        assert not any(map(is_listening, ports))


@pytest.mark.parametrize("backend", ["postgresql"])
def test_the_roles_run_and_can_be_watched(deploy, options):
    site = deploy(**options).up()
    # As `up` ran them.
    assert starting_with("relay") + starting_with("worker") == [["relay"], ["worker"]]
    site.send("evt_1", source="payments")
    site.wait_for("evt_1")
    for command in starting_with("alive"):
        site.wait_until(lambda command=command: site.cli(*command, check=False).returncode == 0)
    for number, command in enumerate(starting_with("tail")):
        name = f"tail-{number}"
        tail = Process([site.bin / "webhook-inbox", *command], site.folder / name, **site.process_options)
        site.processes[name] = tail
        site.wait_until(lambda tail=tail: "evt_1" in tail.output)


def test_the_reference_has_every_command_and_each_option_of_send():
    options = [name for each in send.params for name in each.opts if name.startswith("--")]
    names = [*inbox_commands.list_commands(None), *options]
    assert [name for name in names if f"`{name}`" not in REFERENCE] == []
