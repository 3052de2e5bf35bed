"""Whether a worker would start with the names in inbox.toml, and what it would rename."""

from webhook_inbox.checks.finding import CheckResult, Finding
from webhook_inbox.config.errors import ConfigError
from webhook_inbox.config.file import Config
from webhook_inbox.renames import startup
from webhook_inbox.storage.database import Database


def examine(database: Database, config: Config) -> Finding:
    try:
        with database.connect() as connection:
            renames = startup.preview(connection, config).unfinished
    except ConfigError as error:
        return Finding("names", CheckResult.FAIL, " ".join(str(error).split()))
    if renames:
        return Finding("names", CheckResult.PASS, f"when a worker starts, {'; '.join(map(str, renames))}")
    return Finding("names", CheckResult.PASS, "nothing that has run would run again under a new name")
