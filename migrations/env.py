from typing import Any

from alembic import context
from click import ClickException
from flask import current_app
from sqlalchemy.exc import DBAPIError

from webhook_inbox.storage.database import describe
from webhook_inbox.storage.schema import VERSION_TABLE
from webhook_inbox.storage.tables import metadata


def _is_ours(name: str | None, kind: str, _parents: Any) -> bool:
    """The user's tables share the database, and are no business of ours."""
    return kind != "table" or name in metadata.tables


database = context.config.attributes.get("database") or current_app.extensions["inbox"].database
options = {"target_metadata": metadata, "version_table": VERSION_TABLE, "include_name": _is_ours}

if context.is_offline_mode():
    context.configure(dialect_name=database.engine.dialect.name, literal_binds=True, **options)  # type: ignore[arg-type]
    context.run_migrations()
else:
    try:
        with database.migration() as connection:
            context.configure(connection=connection, transactional_ddl=True, **options)  # type: ignore[arg-type]
            context.run_migrations()
    except DBAPIError as error:
        raise ClickException(
            f"nothing was migrated: {describe(error)}\nIs the database running, and is DATABASE_URL right?"
        ) from None
