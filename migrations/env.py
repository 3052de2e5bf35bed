from typing import Any

from alembic import context
from click import ClickException
from flask import current_app
from sqlalchemy.exc import DBAPIError

from webhook_inbox.integrations.alembic import DEFAULT_PLUGINS, PLUGIN
from webhook_inbox.storage import schema
from webhook_inbox.storage.database import describe
from webhook_inbox.storage.placement import VERSION_TABLE
from webhook_inbox.storage.tables import metadata


def _is_ours(name: str | None, kind: str, _parents: Any) -> bool:
    """The user's tables share the database, and must not be compared with our models."""
    return kind != "table" or name in metadata.tables


database = context.config.attributes.get("database") or current_app.extensions["inbox"].database
options: dict[str, Any] = {
    "target_metadata": metadata,
    "version_table": VERSION_TABLE,
    "include_name": _is_ours,
    # Our plugin hides our tables from the user's Alembic. This one has to see them.
    "autogenerate_plugins": [*DEFAULT_PLUGINS, f"~{PLUGIN}"],
}

if context.is_offline_mode():
    context.configure(dialect_name=database.engine.dialect.name, literal_binds=True, **options)
    with context.begin_transaction():
        if database.schema:
            context.execute(f'CREATE SCHEMA IF NOT EXISTS "{database.schema}"')
            context.execute(f'SET LOCAL search_path TO "{database.schema}"')
        context.run_migrations()
else:
    try:
        with schema.migration(database) as connection:
            context.configure(connection=connection, transactional_ddl=True, **options)
            context.run_migrations()
    except DBAPIError as error:
        advice = database.advice(error) or ""
        raise ClickException(f"nothing was migrated: {describe(error)}\n{advice}".strip()) from None
