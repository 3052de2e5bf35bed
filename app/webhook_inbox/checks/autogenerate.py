"""The line of `check` that runs the user's Alembic autogenerate, to see that it leaves our tables alone."""

import logging
import sys
from collections.abc import Iterator
from contextlib import chdir, redirect_stdout
from pathlib import Path
from typing import Any

from alembic.autogenerate import produce_migrations
from alembic.config import Config
from alembic.runtime.environment import EnvironmentContext
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from flask import current_app, has_app_context
from sqlalchemy import MetaData

from webhook_inbox.checks.finding import CheckResult, Finding
from webhook_inbox.inbox import Inbox
from webhook_inbox.integrations.alembic import PLUGIN
from webhook_inbox.operations.wording import counted
from webhook_inbox.storage import placement
from webhook_inbox.storage.database import describe
from webhook_inbox.storage.schema import MIGRATIONS

# For an env.py that our plugin can't reach. It needs no import of ours.
FILTER = (
    "include_object=lambda item, name, kind, reflected, model: "
    'not (kind == "table" and model is None and reflected and name.startswith("webhook_"))'
)


def examine(inbox: Inbox) -> Finding:
    folder = inbox.environment.config_path.parent
    # An env.py usually turns on Alembic's log, which would bury the report.
    logging.disable(logging.INFO)
    try:
        # An env.py expects to run in its project's folder, and what it prints must stay out of our JSON.
        with chdir(folder), redirect_stdout(sys.stderr), inbox.application.context():
            config = _their_config()
            changed = _run_their_environment(config) if config else _run_defaults(inbox)
    except (Exception, SystemExit) as error:
        return Finding("autogenerate", CheckResult.WARN, f"your Alembic did not run: {describe(error)}")
    finally:
        logging.disable(logging.NOTSET)
    subject = f"{config.get_alembic_option('script_location')}/env.py" if config else "Alembic"
    if not changed:
        return Finding("autogenerate", CheckResult.PASS, f"{subject} leaves the inbox's tables alone")
    return Finding(
        "autogenerate",
        CheckResult.FAIL,
        f"{subject} would drop or change {counted(len(changed), 'table')} of the inbox's, such as "
        f'{min(changed)}. If env.py sets autogenerate_plugins, add "{PLUGIN}". '
        f"Otherwise pass this to its context.configure(): {FILTER}",
    )


def _their_config() -> Config | None:
    """Flask-Migrate's, or that of an alembic.ini in the current folder."""
    extension = current_app.extensions.get("migrate") if has_app_context() else None
    if extension and Path(extension.directory, "env.py").exists() and Path(extension.directory) != MIGRATIONS:
        config: Config = extension.migrate.get_config(extension.directory)
        return config
    if Path("alembic.ini").exists():
        return Config("alembic.ini", toml_file="pyproject.toml" if Path("pyproject.toml").exists() else None)
    return None


def _run_their_environment(config: Config) -> set[str]:
    changed: set[str] = set()

    def compare(_revision: object, context: MigrationContext) -> list[Any]:
        changed.update(_changed_tables(context, context.opts.get("target_metadata")))
        # The migrations to run.
        return []

    scripts = ScriptDirectory.from_config(config)
    # `alembic check` would create their version table, and refuse if they have migrations to apply.
    with EnvironmentContext(config, scripts, fn=compare, dont_mutate=True):
        scripts.run_env()
    return changed


def _run_defaults(inbox: Inbox) -> set[str]:
    def include_name(name: str | None, kind: str, _parents: object) -> bool:
        return kind != "table" or name in placement.TABLES

    with inbox.database.connect().execution_options(schema_translate_map=None) as connection:
        options = {"include_schemas": True, "include_name": include_name}
        return set(_changed_tables(MigrationContext.configure(connection, opts=options), MetaData()))


def _changed_tables(context: MigrationContext, models: MetaData | None) -> Iterator[str]:
    """Those of our tables that autogenerate proposes something about."""
    connection = context.connection
    ours = placement.our_tables(connection) if connection else set()
    if not ours or models is None:
        return
    operations: list[Any] = produce_migrations(context, models).upgrade_ops_list[0].ops
    for operation in operations:
        name = getattr(operation, "table_name", "")
        if (getattr(operation, "schema", None), name) in ours:
            yield name
