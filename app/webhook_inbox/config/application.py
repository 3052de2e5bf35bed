"""[app] and [database]: the user's application, and where in its database our tables are."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from webhook_inbox.text.schema import Table, is_import_path


class AppSettings(Table):
    # A factory or an instance.
    flask: str | None = None
    # The settings module.
    django: str | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.flask is None) == (self.django is None):
            raise ValueError('give either flask = "app:create_app" or django = "mysite.settings"')
        if self.flask is not None and not is_import_path(self.flask):
            raise ValueError('flask must name a factory or an application, written "package.module:name"')
        if self.django is not None and not all(map(str.isidentifier, self.django.split("."))):
            raise ValueError('django must name the settings module, such as "mysite.settings"')
        return self


class DatabaseSettings(Table):
    # A PostgreSQL schema for our tables alone.
    schema_name: Annotated[str, Field(pattern=r"^[a-z_][a-z0-9_]{0,62}$")] | None = Field(
        None, alias="schema"
    )


class Location(Table):
    """The tables of inbox.toml that say where the database is. Commands such as `migrate` read only these."""

    app: AppSettings | None = None
    database: DatabaseSettings = Field(default_factory=DatabaseSettings)
