"""Where our tables are in a database that we share, and whether the user's own are in their way."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from sqlalchemy import Connection, event
from sqlalchemy.exc import SQLAlchemyError

from webhook_inbox.config.errors import ConfigError
from webhook_inbox.storage.tables import metadata

if TYPE_CHECKING:
    from webhook_inbox.storage.database import Database

# The user's own Alembic may be using the default name. A schema that has this table holds an inbox.
VERSION_TABLE = "webhook_alembic_version"
TABLES = frozenset({*metadata.tables, VERSION_TABLE})
VIEWS = frozenset({"webhook_inbox"})
INDEXES = frozenset(str(index.name) for table in metadata.tables.values() for index in table.indexes)

_NAMES = ", ".join(f"'{name}'" for name in sorted(TABLES | VIEWS | INDEXES))
# These take no parameters, so they run on whichever driver the user's Alembic has.
_CATALOG_QUERIES = {
    "postgresql": f"""
        SELECT nspname, relname, pg_table_is_visible(c.oid),
               CASE relkind WHEN 'i' THEN 'index' WHEN 'I' THEN 'index' WHEN 'v' THEN 'view'
                   WHEN 'm' THEN 'view' WHEN 'S' THEN 'sequence' WHEN 'c' THEN 'type' ELSE 'table' END
        FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
        WHERE relname IN ({_NAMES}) AND relpersistence <> 't'
        UNION ALL
        SELECT nspname, typname, pg_type_is_visible(t.oid), 'type'
        FROM pg_type t JOIN pg_namespace n ON n.oid = typnamespace
        WHERE typname IN ({_NAMES}) AND typrelid = 0
    """,
    "sqlite": f"""
        SELECT 'main', lower(name), 1, type FROM sqlite_master
        WHERE lower(name) IN ({_NAMES}) AND type <> 'trigger'
    """,
}


class PlacementError(ConfigError, SQLAlchemyError):
    """Our statements would reach the wrong tables. The message's first line says it all in short.

    A command prints it. A role treats it as any other failure of the database, and tries again.
    """


class Relation(NamedTuple):
    """Something in the database that has one of our names, whoever made it."""

    schema: str
    name: str
    # Whether its name finds it without a schema.
    is_visible: bool
    kind: str


def our_tables(connection: Connection) -> set[tuple[str | None, str]]:
    """Each as (schema, name), and as (None, name) too if the search path finds it."""
    if connection.dialect.name not in _CATALOG_QUERIES:
        return set()
    relations = _relations(connection)
    inboxes = _inbox_schemas(relations)
    ours = [each for each in relations if each.schema in inboxes and each.name in TABLES]
    return {(each.schema, each.name) for each in ours} | {
        (None, each.name) for each in ours if each.is_visible
    }


def locate(connection: Connection, schema: str | None) -> str | None:
    """The schema that holds our tables, or None if `migrate` may create them. Raises PlacementError.

    `schema` is the one that inbox.toml gives, if any.
    """
    return _locate(_relations(connection), schema, connection.dialect.name)


def guard(database: "Database") -> None:
    """Makes the pool refuse connections while our statements would reach the user's tables."""
    dialect, is_located = database.engine.dialect.name, False

    @event.listens_for(database.engine, "checkout")
    def verify(driver: Any, *_: object) -> None:
        nonlocal is_located
        if not is_located:
            cursor = driver.cursor()
            cursor.execute(_CATALOG_QUERIES[dialect])
            relations = [Relation(*row) for row in cursor.fetchall()]
            driver.rollback()
            is_located = _locate(relations, database.schema, dialect) is not None


def _relations(connection: Connection) -> list[Relation]:
    return [Relation(*row) for row in connection.exec_driver_sql(_CATALOG_QUERIES[connection.dialect.name])]


def _inbox_schemas(relations: Iterable[Relation]) -> list[str]:
    return sorted(each.schema for each in relations if each.name == VERSION_TABLE)


def _locate(relations: Sequence[Relation], schema: str | None, dialect: str) -> str | None:
    reached = [each for each in relations if (each.schema == schema if schema else each.is_visible)]
    if found := _inbox_schemas(reached):
        # A table of the user's, earlier on the search path, would get the statements meant for ours.
        if hiding := [each for each in reached if each.schema != found[0] and each.name in TABLES]:
            raise PlacementError(
                f"the search path finds {_listed(hiding, dialect)} before the inbox's own, in the schema "
                f'{found[0]}. Put schema = "{found[0]}" under [database] in inbox.toml.'
            )
        return found[0]
    if elsewhere := _inbox_schemas(relations):
        raise _left_behind(relations, elsewhere[0], schema)
    if reached:
        raise _names_taken(reached, schema, dialect)
    return None


def _names_taken(theirs: Sequence[Relation], schema: str | None, dialect: str) -> PlacementError:
    if dialect == "postgresql":
        step = f'put schema = "{"webhook_inbox" if schema == "webhooks" else "webhooks"}" under [database]'
        step += " in inbox.toml, which keeps the inbox's tables apart from yours"
    else:
        renames = [f"ALTER TABLE {t.name} RENAME TO app_{t.name}" for t in theirs if t.kind == "table"]
        step = f"rename yours ({'; '.join(renames)})" if renames else "rename yours"
    return PlacementError(
        f"the database already has {_listed(theirs, dialect)}, and the inbox needs "
        f"{'that name' if len(theirs) == 1 else 'those names'}. Nothing was changed. "
        f"To share the database, {step}."
    )


def _left_behind(relations: Sequence[Relation], old: str, schema: str | None) -> PlacementError:
    problem = (
        f"the inbox's tables are in the schema {old}, "
        f"{f'but inbox.toml names {schema}' if schema else 'which is not on the search path'}. Starting "
        f'afresh would repeat effects. Put schema = "{old}" under [database] in inbox.toml'
    )
    if not schema:
        return PlacementError(f"{problem}.")
    names = sorted(each.name for each in relations if each.schema == old and each.name in TABLES | VIEWS)
    moves = [f'ALTER TABLE "{old}".{name} SET SCHEMA "{schema}";' for name in names]
    script = "\n".join(["BEGIN;", f'CREATE SCHEMA IF NOT EXISTS "{schema}";', *moves, "COMMIT;"])
    return PlacementError(
        f"{problem}, or stop every role and move them with the SQL that `webhook-inbox migrate` prints."
        f"\n{script}"
    )


def _listed(relations: Iterable[Relation], dialect: str) -> str:
    return ", ".join(
        f"your {each.kind} {f'{each.schema}.' if dialect == 'postgresql' else ''}{each.name}"
        for each in sorted(relations)
    )
