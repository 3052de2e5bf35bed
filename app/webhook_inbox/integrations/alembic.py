"""An Alembic plugin that keeps the user's autogenerate from proposing to drop our tables.

Alembic loads it through an entry point, half-way through its own import and in every program that uses
Alembic. So this module imports only the standard library until it is called.
"""

import logging
from collections.abc import Iterator
from types import ModuleType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from alembic.autogenerate.api import AutogenContext
    from alembic.operations.ops import UpgradeOps
    from alembic.runtime.plugins import Plugin
    from alembic.util import PriorityDispatchResult

# Alembic runs only the plugins that match this, unless env.py lists others. Hence our plugin's name.
DEFAULT_PLUGINS = ("alembic.autogenerate.*",)
PLUGIN = "alembic.autogenerate.webhook_inbox"


class _EntryPoint(ModuleType):
    """Alembic 1.20.1 wants a module. Earlier releases want a list of modules, and can't start without one."""

    def __iter__(self) -> Iterator[ModuleType]:
        yield self

    def setup(self, plugin: "Plugin") -> None:
        from alembic.util import DispatchPriority

        plugin.add_autogenerate_comparator(
            _compare_without_ours, "autogenerate", priority=DispatchPriority.FIRST
        )


entry_point = _EntryPoint(__name__)


def _compare_without_ours(context: "AutogenContext", operations: "UpgradeOps") -> "PriorityDispatchResult":
    """A plugin can't add a filter to a comparison, so this runs one with our filters in its place."""
    from alembic.autogenerate import produce_migrations
    from alembic.runtime.migration import MigrationContext
    from alembic.util import PriorityDispatchResult

    from webhook_inbox.storage import placement

    connection = context.connection
    if connection is None or not (ours := placement.our_tables(connection)):
        return PriorityDispatchResult.CONTINUE
    plugins = [*context.opts.get("autogenerate_plugins", DEFAULT_PLUGINS), f"~{PLUGIN}"]
    filtered = MigrationContext.configure(
        connection,
        environment_context=context.migration_context.environment_context,
        opts=context.opts | _filters(ours, context) | {"autogenerate_plugins": plugins},
    )
    models: Any = context.metadata
    for found in produce_migrations(filtered, models).upgrade_ops_list:
        operations.ops.extend(found.ops)
    return PriorityDispatchResult.STOP


def _filters(ours: set[tuple[str | None, str]], context: "AutogenContext") -> dict[str, Any]:
    """Each leaves out our tables, and asks the user's own filter about the rest."""
    from webhook_inbox.storage.tables import metadata

    def include_name(name: Any, kind: Any, parents: Any) -> bool:
        is_ours = kind == "table" and (parents["schema_name"], name) in ours
        return not is_ours and context.run_name_filters(name, kind, parents)

    def include_object(item: Any, name: Any, kind: Any, *rest: Any) -> bool:
        if kind == "table" and (item.schema, name) in ours:
            # A model with only our columns was reflected from our table, or is there to read it.
            if name not in metadata.tables or set(item.c.keys()) <= set(metadata.tables[name].c.keys()):
                return False
            logging.getLogger(f"alembic.{__name__}").warning(
                "Your table %s can't be created, since Webhook Inbox has one of that name. Rename yours, "
                "or on PostgreSQL set `schema` under [database] in inbox.toml.",
                name,
            )
        return context.run_object_filters(item, name, kind, *rest)

    return {"include_name": include_name, "include_object": include_object}
