"""The shop, run by the commands in its README."""

import re
import shlex
import shutil
import sys

import pytest

from tests.support.processes import Process
from tests.support.programs import ROOT
from tests.support.sender import SECRET
from tests.support.waiting import free_port, is_listening

SHOP = ROOT / "examples" / "shop"


@pytest.fixture
def shop(deploy):
    port = free_port()
    site = deploy(env={"PAYMENTS_SECRET": SECRET, "PROVIDER_URL": f"http://127.0.0.1:{port}"})
    site.env["INBOX_URL"] = site.url
    shutil.copytree(SHOP, site.folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns(".env", "inbox.db*"))
    provider = [sys.executable, "-m", "http.server", port, "--bind", "127.0.0.1", "--directory", "provider"]
    site.processes["provider"] = Process(provider, site.folder / "provider.log", cwd=site.folder)
    site.up().wait_until(lambda: is_listening(port))
    return site


def test_the_readmes_story_and_two_payments_that_do_not_fit(shop):
    _, commands, printed = re.findall(r"```\w+\n(.*?)```", (SHOP / "README.md").read_text(), re.S)
    for command in commands.splitlines():
        shop.run(*shlex.split(command))
    shop.settle()
    assert shop.run("python", "-m", "shop", "show").stdout == printed

    shop.send("early", resource_id="order-2", data={"amount": 700}, source="payments")
    shop.send("short", resource_id="order-3", data={"amount": 1}, source="payments")
    assert shop.wait_for("early", "failed").last_error == "no such order yet"
    shop.sql("INSERT INTO orders VALUES ('order-2', 700, 'unpaid', NULL), ('order-3', 700, 'unpaid', NULL)")
    shop.settle()
    assert shop.run("python", "-m", "shop", "show").stdout.splitlines()[1:] == [
        "order-2: paid, ledger entries 1, shipments 1, dispute none",
        "order-3: unpaid, ledger entries 0, shipments 0, dispute none",
    ]
    assert shop.event("short").status == "dead"
