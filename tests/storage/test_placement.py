"""Sharing a database with tables that have our names, and keeping ours in a PostgreSQL schema."""

import re
import uuid

import pytest
import sqlalchemy as sa

from tests.support.programs import ROOT
from tests.support.site import ADMIN_TOKEN, PAY
from tests.support.waiting import is_listening
from webhook_inbox.config.database import database_url
from webhook_inbox.config.errors import ConfigError
from webhook_inbox.storage import placement, schema
from webhook_inbox.storage.postgresql import PostgreSQL
from webhook_inbox.storage.sqlite import SQLite
from webhook_inbox.storage.tables import heartbeats, metadata, outbox

on_postgresql = pytest.mark.parametrize("backend", ["postgresql"])
SCHEMA = '[database]\nschema = "webhooks"\n'
FIRST = '[handlers.once]\nsource = "pay"\non = "first"\nstates = ["paid"]\ncall = "hooks:once"\n'
HOOKS = """
from sqlalchemy import Column, MetaData, Table, Text, func

effects = Table("effects", MetaData(), *(Column(name, Text) for name in ("event_id", "handler", "note")))

def once(event, session):
    path = func.current_setting("search_path")
    session.execute(effects.insert().values(event_id=event.id, handler="once", note=path))
"""


@pytest.fixture
def connect():
    """Opens the site's database as the inbox does, with a schema or as another role."""
    opened = []

    def connect(site, schema=None, role=None):
        url = database_url(site.env["DATABASE_URL"]).set(username=role)
        opened.append(SQLite(url) if site.is_sqlite else PostgreSQL(url, schema))
        return opened[-1]

    yield connect
    for database in opened:
        database.engine.dispose()


def refusal(database):
    with pytest.raises(ConfigError) as raised:
        schema.upgrade(database)
    return str(raised.value)


def tables(site, schema=None):
    return set(sa.inspect(site.engine).get_table_names(schema))


def new_role(site):
    name = f"role_{uuid.uuid4().hex}"
    site.sql(f"CREATE ROLE {name} LOGIN")
    return name


def test_every_command_names_their_table_and_changes_nothing(deploy):
    site = deploy()
    site.sql("CREATE TABLE webhook_events (id integer)")
    for done in (
        site.cli("migrate", check=False),
        site.cli("serve", "--bind", f"127.0.0.1:{site.port}", check=False),
        site.cli("check", "--json", check=False),
        site.run("flask", "--app", ROOT / "wsgi.py", "db", "upgrade", check=False),
    ):
        said = done.stdout + done.stderr
        assert done.returncode == 1 and "Traceback" not in said
        assert re.search(r"already has your table (public\.)?webhook_events,", said)
        assert ("RENAME TO app_webhook_events" if site.is_sqlite else "under [database]") in said
    assert tables(site) == {"effects", "webhook_events"}


def test_views_indexes_and_types_are_named_too(deploy, connect):
    site = deploy()
    site.sql("CREATE VIEW Webhook_Inbox AS SELECT 1")
    site.sql("CREATE INDEX webhook_events_status ON effects (note)")
    expected = [("index", "webhook_events_status"), ("view", "webhook_inbox")]
    if not site.is_sqlite:
        site.sql("CREATE TYPE webhook_actions AS ENUM ('created')")
        expected.insert(0, ("type", "webhook_actions"))
    assert re.findall(r"your (\w+) (?:public\.)?(webhook_\w+)", refusal(connect(site))) == expected


@pytest.mark.parametrize("backend", ["sqlite"])
def test_the_offered_rename_works(deploy, connect):
    site = deploy()
    site.sql("CREATE TABLE webhook_events (id integer)")
    site.sql(re.search(r"\((ALTER .*)\)", refusal(connect(site)))[1])
    schema.upgrade(connect(site))
    assert schema.is_migrated(connect(site))


def test_a_table_that_they_create_later_is_never_written_to(deploy, connect):
    site = deploy()
    database = connect(site)
    # Their table comes after the pool's first connection.
    assert not schema.is_migrated(database)
    heartbeats.create(site.engine)
    with pytest.raises(ConfigError, match=r"your table .*webhook_heartbeats"), database.write():
        pass
    heartbeats.drop(site.engine)
    schema.upgrade(database)
    assert schema.is_migrated(database)


@on_postgresql
def test_a_deployment_in_a_schema_leaves_their_tables_alone(deploy, connect):
    site = deploy(config=PAY + SCHEMA + FIRST, hooks=HOOKS)
    # Any statement that reached one of these would fail for want of a column.
    theirs = (placement.TABLES | placement.VIEWS) - {placement.VERSION_TABLE}
    for name in theirs:
        site.sql(f"CREATE TABLE {name} AS SELECT 'theirs' AS owner")
    site.cli("migrate")
    for role in ("web", "relay", "worker"):
        site.start(role)
    site.wait_ready()
    assert [site.send("e1"), site.send("e1"), site.send("e2")] == [202, 200, 202]
    done = "SELECT 1 FROM webhooks.webhook_inbox WHERE status = 'processed'"
    site.wait_until(lambda: len(site.sql(done)) == 2)
    assert site.sql("SELECT note FROM effects") == site.sql("SHOW search_path")

    for path in ("/metrics", "/api/events"):
        answer = site.http.request("GET", site.url + path, headers={"Authorization": f"Bearer {ADMIN_TOKEN}"})
        assert answer.status == 200
    site.cli("prune")
    assert "the tables in the schema webhooks are up to date" in site.cli("check", "--json").stdout
    connect(site, "webhooks").vacuum(outbox)
    vacuumed = "SELECT schemaname FROM pg_stat_user_tables WHERE last_vacuum IS NOT NULL"
    assert site.wait_until(lambda: site.sql(vacuumed)) == [("webhooks",)]
    assert tables(site) == {"effects", *theirs}
    assert all(site.sql(f"SELECT * FROM {name}") == [("theirs",)] for name in theirs)


@on_postgresql
def test_migrating_leaves_no_setting_on_the_connection(deploy, connect):
    site = deploy()
    # A reserved word, which every statement must quote.
    database = connect(site, "user")
    schema.upgrade(database)
    database.vacuum(outbox)
    with database.connect() as connection:
        assert connection.exec_driver_sql("SHOW search_path").all() == site.sql("SHOW search_path")
        assert connection.execute(outbox.select()).all() == []


@on_postgresql
def test_the_offline_script_creates_the_schema(deploy, connect):
    site = deploy(config=PAY + SCHEMA)
    site.sql(site.run("flask", "--app", ROOT / "wsgi.py", "db", "upgrade", "--sql").stdout)
    assert tables(site) == {"effects"}
    assert schema.is_migrated(connect(site, "webhooks"))


@on_postgresql
def test_setting_a_schema_later_is_refused_until_the_tables_are_moved(local):
    site = local(config=PAY + FIRST, hooks=HOOKS)
    site.send("e1")
    site.settle()
    site.restart(PAY + SCHEMA + FIRST)
    assert site.client.get("/readyz").status_code == 503
    assert "tables are in the schema public" in site.cli("check", "--json", check=False).stdout
    said = site.cli("migrate", check=False).stderr
    assert "webhooks" not in sa.inspect(site.engine).get_schema_names()

    site.sql(said[said.index("BEGIN;") :])
    site.cli("migrate")
    assert [site.send("e1"), site.send("e2")] == [200, 202]
    site.settle()
    assert (site.effects(), tables(site)) == ([("e1", "once")], {"effects"})
    assert site.sql("SELECT status FROM webhooks.webhook_inbox") == [("processed",)] * 2


@on_postgresql
@pytest.mark.parametrize("setting", [None, "other"])
def test_removing_or_changing_the_schema_is_refused(deploy, connect, setting):
    site = deploy()
    schema.upgrade(connect(site, "webhooks"))
    assert 'Put schema = "webhooks"' in refusal(connect(site, setting))
    assert not schema.is_migrated(connect(site, setting))
    assert tables(site) == {"effects"}


@on_postgresql
def test_the_manual_tells_how_to_add_a_second_inbox(deploy, connect):
    site = deploy()
    schema.upgrade(connect(site))
    site.sql(re.search(r"CREATE SCHEMA second;[^`]*", (ROOT / "docs/database.md").read_text())[0])
    schema.upgrade(connect(site, "second"))
    assert tables(site, "second") == placement.TABLES


@on_postgresql
def test_a_role_without_privileges_is_told_what_to_ask_for(deploy, connect):
    site = deploy()
    role = new_role(site)
    site.sql(refusal(connect(site, "webhooks", role)).partition("run: ")[2])
    site.sql("ALTER SCHEMA webhooks OWNER TO inbox")
    site.sql(refusal(connect(site, "webhooks", role)).partition("run: ")[2])
    schema.upgrade(connect(site, "webhooks", role))
    assert schema.is_migrated(connect(site, "webhooks", role))


@on_postgresql
def test_a_custom_search_path_is_followed(deploy, connect):
    site = deploy()
    role = new_role(site)
    site.sql(f'ALTER ROLE {role} SET search_path TO early, "App", public')
    site.sql(f'CREATE SCHEMA "App" AUTHORIZATION {role}')
    # Ours would come first on the path, and the application's queries would find it in place of theirs.
    site.sql("CREATE TABLE public.webhook_events (id integer)")
    assert "your table public.webhook_events" in refusal(connect(site, role=role))
    site.sql("DROP TABLE public.webhook_events")
    schema.upgrade(connect(site, role=role))
    assert tables(site, "App") == placement.TABLES

    site.sql(f"CREATE SCHEMA early AUTHORIZATION {role}")
    with schema.migration(connect(site, role=role)) as connection:
        assert connection.scalar(sa.func.current_schema()) == "App"
    site.sql("CREATE TABLE early.webhook_events (id integer)")
    assert "finds your table early.webhook_events before" in refusal(connect(site, role=role))
    assert not schema.is_migrated(connect(site, role=role))


@on_postgresql
def test_roles_on_an_unmigrated_database_never_write_into_their_tables(deploy):
    site = deploy()
    # The worst case: their tables would accept our rows.
    metadata.create_all(site.engine)
    web, relay, _ = (site.start(role) for role in ("web", "relay", "worker"))
    site.wait_until(lambda: is_listening(site.port))
    assert site.send("e1") == 503
    site.wait_until(lambda: all("already has your table" in role.output for role in (web, relay)))
    assert "already has your table" in site.cli("prune", check=False).stderr
    assert [name for name in metadata.tables if site.sql(f"SELECT 1 FROM {name}")] == []
