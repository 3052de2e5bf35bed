import atexit
import gc
from typing import Any

import click
from sqlalchemy.exc import DBAPIError

from webhook_inbox.cli import forwards, maintenance, reading, recovery, roles, send, streams
from webhook_inbox.config.env_file import export_variables
from webhook_inbox.inbox import Inbox
from webhook_inbox.operations.errors import Impossible, NotFound
from webhook_inbox.storage.database import Busy, describe
from webhook_inbox.text.safety import printable


class _Commands(click.Group):
    """Turns the failures that a user can fix into one clear message."""

    def invoke(self, ctx: click.Context) -> Any:
        # A last collection of all that was imported would take a tenth of a short command's time.
        atexit.register(gc.freeze)
        ctx.meta["environ"] = export_variables()
        inbox = ctx.meta["inbox"] = Inbox()
        try:
            return super().invoke(ctx)
        except (NotFound, Impossible, Busy) as error:
            raise click.ClickException(printable(str(error))) from None
        except DBAPIError as error:
            path = inbox.environment.config_path
            advice = inbox.database.advice(error) or (
                "Has `webhook-inbox migrate` been run?"
                if path.exists()
                else f"There is no {path}. Is this the right folder?"
            )
            raise click.ClickException(
                f"the database failed: {printable(describe(error))}\n{advice}"
            ) from None


inbox_commands = _Commands("inbox", help="Run, inspect and repair the webhook inbox.")
for module in (roles, send, reading, streams, recovery, forwards, maintenance):
    for command in module.COMMANDS:
        inbox_commands.add_command(command)


def main() -> None:
    """The `webhook-inbox` script. Unlike `flask`, it isn't misled by an app.py in the current folder."""
    inbox_commands()
