"""Brings the database's tables up to date, and tells whether they are."""

from functools import cache
from importlib.resources import files
from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory

from webhook_inbox.storage.database import Database

MIGRATIONS = Path(str(files("webhook_inbox.migrations")))
# The user's own Alembic may be using the default name in the same database.
VERSION_TABLE = "webhook_alembic_version"


def upgrade(database: Database) -> None:
    config = Config(attributes={"database": database})
    config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    command.upgrade(config, "head")


def is_migrated(database: Database) -> bool:
    """True too of a database that a later release has migrated, as happens in a rolling upgrade."""
    with database.connect() as connection:
        applied = MigrationContext.configure(
            connection, opts={"version_table": VERSION_TABLE}
        ).get_current_revision()
    # Revisions are numbered, so they sort.
    return (applied or "") >= _newest_revision()


@cache
def _newest_revision() -> str:
    return ScriptDirectory(MIGRATIONS).get_current_head() or ""
