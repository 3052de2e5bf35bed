from contextlib import closing

import pytest

from tests.server.newcomer import Newcomer
from tests.support.site import ADMIN_TOKEN


@pytest.fixture(scope="module", params=["wheel", "git"])
def programs(install, request):
    return install(request.param)


def test_the_one_package_is_installed_whole_and_nothing_else(programs, source):
    def files(root):
        return {
            path.relative_to(root) for path in root.rglob("*") if path.is_file() and path.suffix != ".pyc"
        }

    packages = next(programs.parent.glob("lib/*/site-packages"))
    migrations = {"migrations" / path for path in files(source / "migrations")}
    assert files(packages / "webhook_inbox") == files(source / "app/webhook_inbox") | migrations
    record = next(packages.glob("webhook_inbox-*/RECORD")).read_text().splitlines()
    assert {line.partition("/")[0].partition("-")[0] for line in record} == {"webhook_inbox", ".."}


@pytest.mark.parametrize("command", ["flask inbox", "webhook-inbox"])
def test_serve_works_in_an_empty_folder(programs, tmp_path, command):
    program, *arguments = command.split()
    with closing(Newcomer(tmp_path)) as newcomer:
        serving = newcomer.serve(programs / program, *arguments)
        newcomer.follow(serving)
        assert serving.stop() == 0


@pytest.mark.parametrize("backend", ["postgresql"])
def test_the_production_roles_work(programs, deploy):
    site = deploy(bin_folder=programs).up()
    assert site.send("e1") == 202
    assert site.wait_for("e1").outcome == "applied"
    for path in ("/inbox", "/metrics"):
        answer = site.http.request("GET", site.url + path, headers={"Authorization": f"Bearer {ADMIN_TOKEN}"})
        assert answer.status == 200
