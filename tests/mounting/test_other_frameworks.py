"""The manual's example of a framework that the inbox knows nothing of."""

import gzip

import pytest

from tests.manual.pages import blocks, section
from tests.support.processes import Process
from tests.support.programs import ROOT
from tests.support.sender import Signed, envelope, sign
from tests.support.waiting import is_listening


@pytest.mark.parametrize("backend", ["sqlite"])
def test_the_aiohttp_example_receives_deliveries(deploy):
    site = deploy()
    site.cli("migrate")
    [example] = blocks(section(ROOT / "docs/mounting.md", "Other frameworks"), "python")
    (site.folder / "example.py").write_text(example)
    command = [
        site.bin / "python",
        "-m",
        "aiohttp.web",
        "-H",
        "127.0.0.1",
        "-P",
        site.port,
        "example:create_app",
    ]
    site.processes["host"] = Process(command, site.folder / "host.log", **site.process_options)
    site.wait_until(lambda: is_listening(site.port))

    assert [site.send("e1"), site.send("e1")] == [202, 200]
    assert site.post(sign(envelope("forged"), secret="wrong")).status == 401
    zipped = sign(gzip.compress(envelope("zipped")), "zipped")
    assert site.post(Signed(zipped.body, zipped.headers | {"Content-Encoding": "gzip"})).status == 202
