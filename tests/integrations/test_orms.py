"""Handlers that use Flask-SQLAlchemy or Django's ORM, in a real worker, with each driver.

Each case is a function in `projects/`, run by the event of its name. Most fail their first attempt.
"""

import json
import re
import shutil
from contextlib import ExitStack, closing
from functools import cache
from pathlib import Path

import pytest

from tests.support.destination import FORWARD_SECRET
from tests.support.site import PAY, Deployment
from tests.worker.scripted import attempts, handler

PROJECTS = Path(__file__).with_name("projects")
APPS = {"flask": ("app:create_app", "app:handle"), "django": ("settings", "app.hooks:handle")}
DRIVERS = ("sqlite", "psycopg2", "psycopg")

# The rows that each case leaves, or the error that it is dead with.
SHARED = {
    "commits": ["a", "b"],
    "never_commits": ["a", "b"],
    "both_sessions": ["xx"],
    "recovers": ["a", "b"],
    "rolls_back": ["a"],
    "nests": ["a"],
    "has_a_context_of_its_own": ["a"],
    "streams": ["a"],
    "is_async": ["a", "b"],
    "leaves_a_task_running": ["at 2"],
    "dies": ["a"],
    "overruns": "time limit of 0.3 s",
    "overruns_in_sql": "time limit of 0.3 s",
    "sends_commit": "sent SQL that would end",
}
CASES = {
    "flask": SHARED
    | {
        "uses_the_engine": ["a", "b", "c", "d", "e"],
        "pushes_a_context": ["a", "b"],
        "removes_its_session": ["a", "b"],
        "commits_often": ["a"],
        "writes_from_threads": ["a", "b", "c"],
        "keeps_a_session": ["at 2"],
        "abandons_its_work": ["a"],
        "serves_two_tenants": ["a"],
        "loses_anothers_commit_in_a_block": "after another had written",
        "hides_a_failed_flush": "PendingRollbackError",
        "would_undo_anothers_commit": "after another had written",
        # Only the default bind is in the transaction, so the other has a row from each attempt.
        "uses_another_bind": ["2"],
    },
    "django": SHARED
    | {
        "writes_from_threads": "from a thread outside",
        "calls_back": ["processed at 2"],
        "closes_its_connection": ["a", "b"],
        "overruns_while_async": "time limit of 0.3 s",
        "hides_a_failed_save": "hid a database error",
        "rolls_everything_back": "asked for a rollback",
    },
}


def project(folder, database, framework, driver):
    """Its database is known to the application alone."""
    app, call = APPS[framework]
    config = f"{PAY}[app]\n{framework} = {json.dumps(app)}\n[retry]\nmax_attempts = 2\nfirst_delay = 0.05\n"
    config += handler("usual", call=call, events=["payment.paid"])
    config += handler("brief", call=call, events=["payment.failed"], timeout=0.3)
    site = Deployment(folder, database, config=config)
    site.sql("CREATE UNIQUE INDEX once ON effects (event_id, handler)")
    site.env["APP_DATABASE"] = site.env.pop("DATABASE_URL").replace("postgresql:", f"postgresql+{driver}:")
    shutil.copytree(PROJECTS / framework, folder, dirs_exist_ok=True)
    return site


@pytest.fixture(scope="module", params=DRIVERS)
def running(request, tmp_path_factory, postgres):
    """Gives a framework's project, which starts at the first call and serves all its cases."""
    with ExitStack() as stack:

        @cache
        def start(framework):
            database = None if request.param == "sqlite" else postgres.create_database()
            site = project(tmp_path_factory.mktemp(framework), database, framework, request.param)
            return stack.enter_context(closing(site)).up()

        yield start


@pytest.mark.parametrize(("framework", "case"), [(name, case) for name in APPS for case in CASES[name]])
def test_a_handler_has_its_effect_once_or_not_at_all(running, framework, case):
    site, expected = running(framework), CASES[framework][case]

    def written():
        return [name for event_id, name in site.effects() if event_id == case]

    assert site.send(case, "payment.failed" if case.startswith("overruns") else "payment.paid", case) == 202
    site.settle(30)
    event = site.event(case)
    if isinstance(expected, str):
        assert (event.status, written(), site.state(case)) == ("dead", [], None)
        assert [expected in error for _, error in attempts(site, case)] == [True, True], event.last_error
    else:
        assert event.status == "processed", site.sql("SELECT traceback FROM webhook_attempts ORDER BY at")[
            -1
        ][0]
        # An on_commit callback comes after the event is done.
        assert site.wait_until(written) == expected


@pytest.mark.parametrize("backend", ["postgresql"])
@pytest.mark.parametrize("framework", APPS)
def test_forked_workers_rank_and_forward_through_the_applications_driver(
    tmp_path, database, redis, destination, framework
):
    service = destination()
    with closing(project(tmp_path, database, framework, "psycopg")) as site:
        site.env |= {"REDIS_URL": redis.url, "OUT": FORWARD_SECRET}
        with (site.folder / "inbox.toml").open("a") as config:
            config.write('[handlers.out]\nsource = "pay"\non = "update"\nsecret_env = "OUT"\n')
            config.write(f'forward = "{service.url}"')
        site.up()
        # An hour apart, which a time read in the wrong zone would turn around.
        for event_id, at in (("early", 0), ("late", 3600), ("between", 1800)):
            site.send(event_id, "payment.pending", at=at)
            site.settle()
        for case in ("commits", "dies", "is_async"):
            site.send(case, resource_id=case)
        site.settle()
        site.cli("replay", "late", "--force")
        site.settle()
        assert [site.event(each).outcome for each in ("late", "between")] == ["unchanged", "stale"]
        assert sorted(service.delivered()) == ["commits", "dies", "early", "is_async", "late", "late"]
        assert [event_id for event_id, _ in site.effects()] == [
            "commits",
            "commits",
            "dies",
            "is_async",
            "is_async",
        ]


@pytest.mark.parametrize("backend", ["postgresql"])
def test_a_callback_runs_after_djangos_lasting_connection_was_cut(tmp_path, database):
    with closing(project(tmp_path, database, "django", "psycopg")) as site:
        site.up()
        # Django's have no name. The one that its import opened has only run that query.
        theirs = "application_name = '' AND query LIKE 'SELECT COUNT(*) AS%'"
        assert site.sql(f"SELECT pg_terminate_backend(pid, 9000) FROM pg_stat_activity WHERE {theirs}")
        site.send("calls_back")
        assert site.wait_until(site.effects, 30) == [("calls_back", "processed at 2")]
        assert attempts(site, "calls_back")[-1] == ("callback_failed", "ZeroDivisionError: division by zero")


@pytest.mark.parametrize("backend", ["sqlite"])
def test_forgetting_app_is_pointed_out(deploy):
    site = deploy(config=PAY + handler(), hooks="from django.contrib.auth.models import User")
    assert "[app] django =" in site.cli("check", check=False).stdout
    site.configure(PAY + handler(), "import flask_sqlalchemy\ndef act(event, session): ...")
    assert "`db.session` is outside the event's transaction" in site.cli("check", check=False).stdout
    site.configure(PAY + handler(), "def act(event, session): ...")
    assert "outside the event's transaction" not in site.cli("check", check=False).stdout


@pytest.mark.parametrize("backend", ["sqlite"])
@pytest.mark.parametrize("framework", APPS)
def test_a_database_url_must_be_the_applications(tmp_path, database, framework):
    with closing(project(tmp_path, database, framework, "sqlite")) as site:
        site.env["DATABASE_URL"] = "sqlite:///other.db"
        refused = site.cli("migrate", check=False)
        assert (refused.returncode, "Traceback" in refused.stderr) == (1, False)
        assert re.search("other.db, but the application uses .*inbox.db", refused.stderr)
        site.env["DATABASE_URL"] = "sqlite:///inbox.db"
        site.cli("migrate")
        assert (site.statuses(), (tmp_path / "other.db").exists()) == ({}, False)
