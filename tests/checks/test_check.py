import json
import time
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
import sqlalchemy

from tests.providers.rig import provider
from tests.storage.project import FLASK, write_project
from tests.support.sender import SECRET
from tests.support.site import PAY
from tests.support.waiting import free_port
from webhook_inbox.checks import check
from webhook_inbox.storage.placement import TABLES

on_sqlite = pytest.mark.parametrize("backend", ["sqlite"])


def day(offset):
    return (datetime.now(UTC) + timedelta(offset)).date()


def exception(expires, provider="generic"):
    return f"""
[[exceptions]]
provider = "{provider}"
event_types = ["payment.*"]
compensating_control = "Fetched again\\u001b[2J before it is trusted"
risk_owner = "finance"
fix_owner = "platform"
expires = {expires}
"""


def checked(site):
    """Each check's result and evidence. Also asserts that the exit code and `ok` agree with them."""
    done = site.cli("check", "--json", check=False)
    report = json.loads(done.stdout)
    found = {each["name"]: f"{each['result']}: {each['evidence']}" for each in report["checks"]}
    has_failed = any(line.startswith("fail") for line in found.values())
    assert (done.returncode, report["ok"]) == (int(has_failed), not has_failed)
    assert SECRET not in done.stdout + done.stderr
    return found


def test_a_sound_deployment_passes(local, redis, monkeypatch):
    site = local()
    monkeypatch.setenv("REDIS_URL", redis.url)
    results = {name: line.partition(":")[0] for name, line in checked(site).items()}
    passing = ["configuration", "secrets", "handlers", "keys of pay", "database", "migrations"]
    passing += ["storing", "autogenerate", "names", "broker"]
    assert results == dict.fromkeys(passing, "pass") | {"clock": "skip" if site.is_sqlite else "pass"}

    redis.crash()
    assert checked(site)["broker"].startswith("fail")


@on_sqlite
def test_it_lists_what_each_source_signs(local):
    names = ["generic", "generic-hex", "generic-bound", "github", "twilio"]
    site = local(
        config="".join(provider(name).table(name) for name in names),
        env={key: value for name in names for key, value in provider(name).env.items()},
    )
    signed = {
        each["source"]: [part for part in ("time", "id", "route") if each[part]]
        for each in site.cli_json("check")["sources"]
    }
    assert signed == {
        "generic": ["time", "id"],
        "generic-hex": ["time"],
        "generic-bound": ["time", "id", "route"],
        "github": [],
        "twilio": ["id", "route"],
    }
    assert ["github", "github", "no", "no", "no"] in map(str.split, site.cli("check").stdout.splitlines())


@on_sqlite
@pytest.mark.parametrize(
    ("config", "name", "expected"),
    [
        (PAY + "tolerence = 1", "configuration", ["fail", "Did you mean 'tolerance'"]),
        (PAY.replace("PAY_SECRET", "NOT_SET"), "secrets", ["fail", "NOT_SET is not set"]),
        (PAY + '[alerts]\nurl_env = "NOT_SET"', "secrets", ["fail", "alerts.url_env"]),
        (PAY + '[handlers.h]\nsource = "pay"\non = "event"\ncall = "no:f"', "handlers", ["fail", "no:f"]),
        (PAY.replace(" }", f", expires = {day(30)} }}"), "keys of pay", ["pass"]),
        (PAY.replace(" }", f", expires = {day(5)} }}"), "keys of pay", ["warn", "add a new key"]),
        (PAY.replace(" }", f", expires = {day(-1)} }}"), "keys of pay", ["fail", "all have expired"]),
        (
            PAY.replace(" }", f' }}, {{ id = "old", env = "GONE", expires = {day(-1)} }}'),
            "keys of pay",
            ["warn", "old has expired"],
        ),
        (PAY + exception(day(30)), "exception for generic", ["pass"]),
        (PAY + exception(day(3)), "exception for generic", ["warn", "platform"]),
        (PAY + exception(day(0)), "exception for generic", ["fail", "expired", "platform", "finance"]),
        (PAY + exception(day(30), "githb"), "exception for githb", ["warn", "no source has"]),
        (PAY + exception(day(30)).replace("finance", " "), "configuration", ["fail", "[0].risk_owner"]),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_it_finds_what_is_wrong_with_the_file(local, config, name, expected):
    found = checked(local(config=config))
    assert found[name].startswith(expected[0]) and all(part in found[name] for part in expected), found
    assert found["database"].startswith("pass")


@on_sqlite
def test_the_table_shows_an_exception_with_its_text_escaped(local):
    done = local(config=PAY + exception(day(-1))).cli("check", check=False)
    assert r"Fetched again\x1b[2J before it is trusted" in done.stdout
    assert "failed: exception for generic" in done.stderr


def test_a_database_that_is_missing_or_not_migrated_fails(local, monkeypatch):
    site = local()
    site.sql("DELETE FROM webhook_alembic_version")
    assert "fail: the tables are missing" in checked(site)["migrations"]

    absent = site.folder / "absent.db"
    unreachable = f"postgresql://inbox:{SECRET}@127.0.0.1:{free_port()}/inbox"
    for url in (f"sqlite:///{absent}" if site.is_sqlite else unreachable, "nonsense"):
        monkeypatch.setenv("DATABASE_URL", url)
        assert checked(site)["database"].startswith("fail")
    assert not absent.exists()


@pytest.mark.parametrize("backend", ["postgresql"])
def test_a_clock_that_differs_from_the_databases_is_reported(local, monkeypatch):
    site = local()
    for skew, result, direction in ((10, "warn", "ahead of"), (-100, "fail", "behind")):
        monkeypatch.setattr(check, "time", SimpleNamespace(time=lambda skew=skew: time.time() + skew))
        line = checked(site)["clock"]
        assert line.startswith(result) and direction in line


def test_the_application_and_its_own_alembic_are_checked(deploy):
    site = deploy(config=PAY + FLASK)
    write_project(site)
    site.cli("migrate")
    site.run("flask", "db", "init")
    found = checked(site)
    assert found["application"] == "pass: theirs:app loads"
    assert found["transaction"].startswith("pass: the event's transaction covers the default bind")
    assert found["autogenerate"] == "pass: migrations/env.py leaves the inbox's tables alone"
    assert "alembic_version" not in sqlalchemy.inspect(site.engine).get_table_names()

    without_plugin = 'autogenerate_plugins=["alembic.autogenerate.schemas", "alembic.autogenerate.tables"]'
    write_project(site, without_plugin, binds={"reports": "sqlite://"})
    found = checked(site)
    assert found["transaction"].startswith("warn") and found["transaction"].endswith("there: reports")
    assert found["autogenerate"].startswith(
        f"fail: migrations/env.py would drop or change {len(TABLES)} tables"
    )

    write_project(site, f"{without_plugin}, {found['autogenerate'].partition('configure(): ')[2]}")
    assert checked(site)["autogenerate"].startswith("pass")

    (site.folder / "migrations/env.py").write_text("print('noise'); raise RuntimeError('broken')")
    assert checked(site)["autogenerate"] == "warn: your Alembic did not run: RuntimeError: broken"


@on_sqlite
def test_an_application_that_does_not_load_fails(local):
    site = local()
    site.configure(PAY + '[app]\nflask = "absent:app"')
    found = checked(site)
    assert found["application"].startswith("fail: app.flask: can't load absent:app")
    assert found["database"].startswith("skip")


@on_sqlite
def test_djangos_other_databases_are_named(deploy):
    site = deploy(config=PAY + '[app]\ndjango = "settings"')
    databases = {
        alias: {"ENGINE": "django.db.backends.sqlite3", "NAME": str(site.folder / name)}
        for alias, name in (("default", "inbox.db"), ("archive", "archive.db"))
    }
    (site.folder / "settings.py").write_text(f"DATABASES = {databases}")
    site.cli("migrate")
    line = checked(site)["transaction"]
    assert line.startswith("warn") and "default alias" in line and line.endswith("there: archive")
