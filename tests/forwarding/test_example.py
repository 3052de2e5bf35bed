import re
import shlex
import time

import pytest

from tests.forwarding.driving import ENV, forwards
from tests.support.processes import Process
from tests.support.programs import ROOT, program
from tests.support.waiting import free_port, is_listening

EXAMPLE = ROOT / "examples" / "receiver"


@pytest.mark.parametrize("backend", ["sqlite"])
def test_the_node_receiver_works_as_its_readme_says(deploy):
    port, readme = free_port(), (EXAMPLE / "README.md").read_text()
    config = (EXAMPLE / "inbox.toml").read_text().replace("9000", str(port))
    site = deploy(config=config, env=ENV | {"DEMO_SECRET": "the demo's secret", "PORT": str(port)})
    command = [program("node", "nodejs"), EXAMPLE / "receiver.mjs"]
    receiver = site.processes["receiver"] = Process(command, site.folder / "node.log", **site.process_options)
    site.up().wait_until(lambda: is_listening(port))

    for line in re.findall(r"^webhook-inbox send .*", readme, re.M):
        site.run(*shlex.split(line), "--url", site.url)
    site.settle()
    assert list(forwards(site).values()) == ["delivered"] * 2
    assert receiver.output.endswith(re.findall(r"```json\n(.*?)```", readme, re.S)[0])

    forged = {"webhook-id": "1", "webhook-timestamp": str(int(time.time())), "webhook-signature": "v1,AAAA"}
    assert site.http.request("POST", f"http://127.0.0.1:{port}/", body=b"{}", headers=forged).status == 401
