"""The migrations and the models describe the same tables."""

from concurrent.futures import ThreadPoolExecutor

import sqlalchemy

from tests.support.programs import ROOT
from webhook_inbox.config.database import database_url
from webhook_inbox.storage import placement
from webhook_inbox.storage.tables import metadata

# The names that users' SQL may rely on.
VIEW_COLUMNS = """source event_id spec_version event_type resource_id occurred_at received_at processed_at
status outcome raw_payload body_sha256 key_id last_error signature freshness"""


def describe_tables(engine):
    """Every table in detail. Alembic's own comparison misses primary keys, collations and partial indexes."""
    inspector = sqlalchemy.inspect(engine)
    tables = {}
    for name in inspector.get_table_names():
        columns = {
            each["name"]: (each["type"].compile(engine.dialect), each["nullable"], each["default"])
            for each in inspector.get_columns(name)
        }
        indexes = {
            each["name"]: (
                each["column_names"],
                each["unique"],
                {key: str(value) for key, value in each.get("dialect_options", {}).items()},
            )
            for each in inspector.get_indexes(name)
        }
        tables[name] = columns, indexes, inspector.get_pk_constraint(name)["constrained_columns"]
    if engine.dialect.name == "sqlite":
        with engine.connect() as connection:
            query = "SELECT name FROM sqlite_master WHERE sql LIKE '%AUTOINCREMENT%' ORDER BY name"
            tables["tables with AUTOINCREMENT"] = connection.exec_driver_sql(query).all()
    return tables


def test_the_migrations_produce_the_models_schema(local, backend, request, tmp_path):
    migrated = describe_tables(local().engine)
    del migrated["effects"], migrated["webhook_alembic_version"]
    is_sqlite = backend == "sqlite"
    url = (
        f"sqlite:///{tmp_path}/models.db"
        if is_sqlite
        else request.getfixturevalue("postgres").create_database()
    )
    engine = sqlalchemy.create_engine(database_url(url), poolclass=sqlalchemy.NullPool)
    metadata.create_all(engine)
    assert migrated == describe_tables(engine)


def test_migrations_create_only_names_that_are_checked_for_conflicts(local):
    inspector = sqlalchemy.inspect(local().engine)
    tables = inspector.get_table_names()
    indexes = [index["name"] for table in tables for index in inspector.get_indexes(table)]
    names = [*tables, *indexes, *inspector.get_view_names()]
    assert [name for name in names if not name.startswith("webhook_")] == ["effects"]
    assert set(names) - {"effects"} == placement.TABLES | placement.VIEWS | placement.INDEXES
    assert {column["name"] for column in inspector.get_columns("webhook_inbox")} >= set(VIEW_COLUMNS.split())


def test_several_hosts_may_migrate_at_once(deploy):
    site = deploy()
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda _: site.run("flask", "--app", ROOT / "wsgi.py", "db", "upgrade"), range(3)))
    assert len(site.sql("SELECT * FROM webhook_alembic_version")) == 1
    # Our autogenerate ignores the user's table, `effects`.
    assert "No new upgrade operations" in site.run("flask", "--app", ROOT / "wsgi.py", "db", "check").stdout
