"""Nothing here is about the inbox: autogenerate passes over its tables by itself."""

from logging.config import fileConfig

from alembic import context
from flask import current_app

fileConfig(context.config.config_file_name)
migrate = current_app.extensions["migrate"]


def drop_if_empty(_context, _revision, scripts):
    if getattr(context.config.cmd_opts, "autogenerate", False) and scripts[0].upgrade_ops.is_empty():
        scripts.clear()
        print("No changes detected")


with migrate.db.engine.connect() as connection:
    context.configure(
        connection,
        target_metadata=migrate.db.metadata,
        process_revision_directives=drop_if_empty,
        **migrate.configure_args,
    )
    with context.begin_transaction():
        context.run_migrations()
