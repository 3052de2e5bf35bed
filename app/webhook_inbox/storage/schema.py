"""Brings the database's tables up to date, and tells whether they are."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib.resources import files
from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import Connection, func, inspect, select, text
from sqlalchemy.schema import CreateSchema

from webhook_inbox.config.errors import ConfigError
from webhook_inbox.storage import placement
from webhook_inbox.storage.database import Database

MIGRATIONS = Path(str(files("webhook_inbox.migrations")))

_ROLE = text("""
    SELECT quote_ident(current_user) AS name, current_schema() AS default_schema,
           has_database_privilege(current_database(), 'CREATE') AS may_create_schemas
""")


def upgrade(database: Database) -> None:
    config = Config(attributes={"database": database})
    config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    command.upgrade(config, "head")


def is_migrated(database: Database) -> bool:
    """Also true of a database that a later release has migrated, as happens in a rolling upgrade."""
    try:
        with database.connect() as connection:
            schema = placement.locate(connection, database.schema)
            options = {"version_table": placement.VERSION_TABLE, "version_table_schema": schema}
            applied = schema and MigrationContext.configure(connection, opts=options).get_current_revision()
    except placement.PlacementError:
        return False
    # Revisions are numbered, so they sort.
    return (applied or "") >= _newest_revision()


@contextmanager
def migration(database: Database) -> Iterator[Connection]:
    """The transaction that migrations run in. Names without a schema mean ours. Raises ConfigError."""
    with database.migration() as connection:
        schema = placement.locate(connection, database.schema)
        if connection.dialect.name == "postgresql":
            quoted = connection.dialect.identifier_preparer.quote_identifier(
                schema or _prepare_schema(connection, database.schema)
            )
            # Unlike the engine's schema map, the search path also covers plain SQL and reflection.
            connection.execution_options(schema_translate_map=None)
            connection.execute(select(func.set_config("search_path", quoted, True)))
        yield connection


def _prepare_schema(connection: Connection, configured: str | None) -> str:
    """Returns the schema for a new inbox's tables, created if need be. Raises ConfigError."""
    role = connection.execute(_ROLE).one()
    schema: str | None = configured or role.default_schema
    if not schema:
        raise ConfigError(
            f"the search path of the role {role.name} has no schema that it can use. "
            'Put schema = "webhooks" under [database] in inbox.toml.'
        )
    # CREATE SCHEMA IF NOT EXISTS would need the privilege even where the schema exists.
    if not inspect(connection).has_schema(schema):
        if not role.may_create_schemas:
            raise ConfigError(
                f"the role {role.name} may not create the schema {schema}. "
                f'Have the database\'s owner run: CREATE SCHEMA "{schema}" AUTHORIZATION {role.name}'
            )
        connection.execute(CreateSchema(schema))
    elif not connection.scalar(select(func.has_schema_privilege(schema, "CREATE"))):
        raise ConfigError(
            f"the role {role.name} may not create tables in the schema {schema}. "
            f'Have its owner run: GRANT USAGE, CREATE ON SCHEMA "{schema}" TO {role.name}'
        )
    return schema


@cache
def _newest_revision() -> str:
    return ScriptDirectory(MIGRATIONS).get_current_head() or ""
