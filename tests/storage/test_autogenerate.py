"""The user's own Alembic proposes nothing about our tables, and all that it should about theirs."""

import re
import subprocess
import sys

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext

from tests.storage.project import write_project
from tests.support.programs import ROOT
from tests.support.site import PAY
from webhook_inbox.checks.autogenerate import FILTER
from webhook_inbox.integrations.alembic import DEFAULT_PLUGINS, PLUGIN
from webhook_inbox.storage import placement

on_postgresql = pytest.mark.parametrize("backend", ["postgresql"])
IN_SCHEMA = PAY + '[database]\nschema = "webhooks"\n'
NO_PLUGIN = {"autogenerate_plugins": [*DEFAULT_PLUGINS, f"~{PLUGIN}"]}


def proposed(site, models=None, search_path=None, **options):
    """The tables to add and remove, apart from the site's `effects`, and the kinds of other changes."""
    with site.engine.connect() as connection:
        if search_path:
            connection.exec_driver_sql(f"SET LOCAL search_path TO {search_path}")
        changes = compare_metadata(
            MigrationContext.configure(connection, opts=options), models or sa.MetaData()
        )
    named = {f"{kind} {rest[0].name}" if kind.endswith("_table") else kind for kind, *rest in changes}
    return named - {"remove_table effects"}


def generated(site):
    (script,) = site.folder.glob("migrations/versions/*.py")
    return script.read_text()


def test_without_the_plugin_every_table_would_be_dropped(local):
    assert proposed(local(), **NO_PLUGIN) >= {f"remove_table {name}" for name in placement.TABLES}


@pytest.mark.parametrize("options", [{}, {"include_schemas": True}])
def test_their_own_tables_are_still_compared(local, options):
    site = local()
    site.sql("CREATE TABLE webhook_old (id integer)")
    site.sql("CREATE TABLE webhook_targets (id integer)")
    models = sa.MetaData()
    sa.Table("webhook_new", models, sa.Column("id", sa.Integer))
    sa.Table("webhook_targets", models, sa.Column("id", sa.Integer), sa.Column("url", sa.Text))
    assert proposed(site, models, **options) == {
        "add_table webhook_new",
        "remove_table webhook_old",
        "add_column",
    }


def test_their_own_filters_still_apply(local):
    site = local()
    for name in ("by_name", "by_object", "by_neither"):
        site.sql(f"CREATE TABLE {name} (id integer)")
    filters = {
        "include_name": lambda name, *_: name != "by_name",
        "include_object": lambda _item, name, *_: name != "by_object",
    }
    assert proposed(site, **filters) == {"remove_table by_neither"}


def test_their_table_with_our_name_is_compared_where_the_inbox_is_not_installed(deploy):
    site = deploy()
    site.sql("CREATE TABLE webhook_events (id integer)")
    assert proposed(site) == {"remove_table webhook_events"}


@on_postgresql
@pytest.mark.parametrize("options", [{}, {"include_schemas": True}, {"search_path": "public, webhooks"}])
def test_their_table_with_our_name_is_compared_where_ours_are_in_a_schema(local, options):
    site = local(config=IN_SCHEMA)
    site.sql("CREATE TABLE webhook_events (id integer)")
    models = sa.MetaData()
    sa.Table("webhook_events", models, sa.Column("id", sa.Integer), sa.Column("source", sa.Text))
    assert proposed(site, models, **options) == {"add_column"}


def test_models_reflected_from_our_tables_are_not_created_again(local):
    site, models = local(), sa.MetaData()
    models.reflect(site.engine)
    assert proposed(site, models) == set()


def test_a_new_model_with_one_of_our_names_gets_a_warning(local, caplog):
    models = sa.MetaData()
    sa.Table("webhook_events", models, sa.Column("their_column", sa.Text))
    assert proposed(local(), models) == {"add_table webhook_events"}
    assert "Your table webhook_events can't be created" in caplog.text


def test_the_filter_in_the_manual_works_without_the_plugin(local):
    site, models = local(), sa.MetaData()
    site.sql("CREATE TABLE webhook_targets (id integer)")
    sa.Table("webhook_new", models, sa.Column("id", sa.Integer))
    sa.Table("webhook_targets", models, sa.Column("id", sa.Integer), sa.Column("url", sa.Text))
    assert proposed(site, models, **NO_PLUGIN, **eval(f"dict({FILTER})")) == {
        "add_table webhook_new",
        "add_column",
    }
    assert FILTER in (ROOT / "docs/database.md").read_text()


@pytest.mark.parametrize("template", ["flask", "flask-multidb"])
def test_flask_migrate_needs_no_step(deploy, template):
    site = deploy()
    site.cli("migrate")
    binds = {"other": f"sqlite:///{site.folder}/other.db"} if "multidb" in template else None
    write_project(site, "render_as_batch=True", 'db.Table("plans", db.Column("id", db.Integer))', binds)
    site.run("flask", "db", "init", "--template", template)
    done = site.run("flask", "db", "migrate")
    assert "create_table('plans'" in generated(site)
    assert "webhook_" not in generated(site)
    assert not re.search("Detected.*webhook_", done.stderr)
    site.run("flask", "db", "upgrade")
    site.run("flask", "db", "check")
    # The template's own process_revision_directives still sees that there is nothing to write.
    assert "No changes in schema detected" in site.run("flask", "db", "migrate").stderr


@on_postgresql
def test_plain_alembic_needs_no_step(deploy):
    site = deploy()
    site.cli("migrate")
    site.run("alembic", "init", "migrations")
    for name, pattern, replacement in (
        ("alembic.ini", r"driver://.*", site.env["DATABASE_URL"]),
        (
            "migrations/env.py",
            r"target_metadata = None",
            "import sqlalchemy; target_metadata = sqlalchemy.MetaData()",
        ),
    ):
        path = site.folder / name
        path.write_text(re.sub(pattern, replacement, path.read_text()))
    site.run("alembic", "revision", "--autogenerate")
    assert "drop_table('effects')" in generated(site)
    assert "webhook_" not in generated(site)
    assert "migrations/env.py leaves the inbox's tables alone" in site.cli("check", "--json").stdout


@pytest.mark.parametrize("first", ["alembic", "webhook_inbox.integrations.alembic"])
def test_loading_the_plugin_imports_nothing_heavy(first):
    program = f"import sys, {first}, alembic; print(*sys.modules)"
    modules = set(subprocess.check_output([sys.executable, "-c", program], text=True).split())
    assert "webhook_inbox.integrations.alembic" in modules
    assert not modules & {"flask", "celery", "gevent", "pydantic", "webhook_inbox.storage"}


@pytest.mark.parametrize(
    ("backend", "config"), [("sqlite", PAY), ("postgresql", IN_SCHEMA)], ids=["sqlite", "schema"]
)
def test_our_own_autogenerate_sees_our_tables(deploy, config):
    site = deploy(config=config)
    flask_db = ("flask", "--app", ROOT / "wsgi.py", "db")
    site.run(*flask_db, "upgrade")
    site.run(*flask_db, "check")
    site.sql(f"DROP INDEX {'' if site.is_sqlite else 'webhooks.'}webhook_events_status")
    assert "webhook_events_status" in site.run(*flask_db, "check", check=False).stderr
