"""What every role starts from. Nothing is read or opened until it is asked for."""

from functools import cached_property

from webhook_inbox.config.environment import Environment, database_url
from webhook_inbox.config.file import Config, load_config
from webhook_inbox.storage.database import Database
from webhook_inbox.storage.postgresql import PostgreSQL
from webhook_inbox.storage.sqlite import SQLite


class Inbox:
    def __init__(self, environment: Environment | None = None) -> None:
        self.environment = environment or Environment.read()

    @cached_property
    def config(self) -> Config:
        return load_config(self.environment.config_path)

    @cached_property
    def config_without_secrets(self) -> Config:
        """Enough to read and repair events, from a shell that has none of the providers' keys."""
        return load_config(self.environment.config_path, secrets=False)

    @cached_property
    def database(self) -> Database:
        url = database_url(self.environment.database)
        return SQLite(url) if url.get_backend_name() == "sqlite" else PostgreSQL(url)
