"""What every role starts from. Nothing is read or opened until it is asked for."""

from functools import cached_property
from typing import TYPE_CHECKING

from webhook_inbox.config.application import Location
from webhook_inbox.config.database import choose_database
from webhook_inbox.config.environment import Environment
from webhook_inbox.config.file import Config, load_config, load_location
from webhook_inbox.integrations.application import Application
from webhook_inbox.integrations.loading import load_application
from webhook_inbox.storage.database import Database
from webhook_inbox.storage.postgresql import PostgreSQL
from webhook_inbox.storage.sqlite import SQLite

if TYPE_CHECKING:
    from flask import Flask


class Inbox:
    def __init__(self, environment: Environment | None = None, host: "Flask | None" = None) -> None:
        """`host` is the user's Flask application, if the inbox is mounted in it."""
        self.environment = environment or Environment.read()
        self.host = host

    @cached_property
    def config(self) -> Config:
        return load_config(self.environment.config_path)

    @cached_property
    def config_without_secrets(self) -> Config:
        """The configuration without the providers' keys, which is enough to read and repair events."""
        return load_config(self.environment.config_path, secrets=False)

    @cached_property
    def _location(self) -> Location:
        return load_location(self.environment.config_path)

    @cached_property
    def application(self) -> Application:
        return load_application(self._location.app, self.environment.config_path.parent, self.host)

    @cached_property
    def database(self) -> Database:
        return self.open_database()

    def open_database(self) -> Database:
        """Opens the database anew, with a pool of connections of its own."""
        schema = self._location.database.schema_name
        url = choose_database(self.environment, self.application.database_url, schema)
        return SQLite(url) if url.get_backend_name() == "sqlite" else PostgreSQL(url, schema)
