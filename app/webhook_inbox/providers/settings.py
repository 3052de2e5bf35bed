"""[sources.NAME]"""

from datetime import UTC, date, datetime, time
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, StringConstraints, TypeAdapter, ValidationInfo, field_validator, model_validator

from webhook_inbox.providers.profile import Encoding, built_in, built_in_names
from webhook_inbox.ranks.lifecycle import Lifecycle
from webhook_inbox.text.schema import Name, OldNames, Table, Url, Variable


class KeySettings(Table, coerce_numbers_to_str=True):
    id: Annotated[str, StringConstraints(pattern=r"^[ -~]{1,255}$")]
    env: Variable | None = None
    file: str | None = None
    expires: datetime | None = None

    @field_validator("expires", mode="before")
    @classmethod
    def _from_midnight(cls, value: Any) -> Any:
        return datetime.combine(value, time()) if type(value) is date else value

    @field_validator("expires")
    @classmethod
    def _in_utc(cls, value: datetime) -> datetime:
        return value if value.tzinfo else value.replace(tzinfo=UTC)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.env is None) == (self.file is None):
            raise ValueError('say where the key is, with either env = "VARIABLE" or file = "path"')
        return self


class SourceSettings(Table):
    provider: str
    # For some providers only.
    mode: str | None = None
    keys: list[KeySettings] = Field(min_length=1)
    tolerance: float = Field(300, gt=0)
    late: Literal["reject", "review"] = "reject"
    spec_versions: list[str] | None = Field(None, min_length=1)
    on_unknown_version: Literal["quarantine", "reject"] = "quarantine"
    max_body_bytes: int | None = Field(None, gt=0, le=100 * 2**20)
    # Which bytes of a gzip body the provider signs.
    gzip_signed: Literal["wire", "inflated"] = "wire"
    public_url: Annotated[str, Field(pattern=r"^https?://[!-~]+$")] | None = None
    # Keys to hide wherever a payload is shown, such as "email" or "card.number".
    redact: list[Annotated[str, Field(min_length=1)]] = Field(default_factory=list)
    lifecycles: dict[Name, Lifecycle] = Field(default_factory=dict)
    renamed_from: OldNames | None = None

    # These are for some providers only.
    algorithm: str | None = None
    tag: str | None = None
    endpoint_id: str | None = Field(None, min_length=1)
    secret_encoding: Encoding | None = None
    verify_token_env: Variable | None = None
    status_api: Url | None = None

    @field_validator("lifecycles", mode="before")
    @classmethod
    def _complete_built_in(cls, tables: Any, info: ValidationInfo) -> Any:
        """A table with only `renamed_from` stands for the provider's own lifecycle of that name."""
        if not isinstance(tables, dict) or info.data.get("provider") not in built_in_names():
            return tables
        provided = built_in(info.data["provider"], info.data.get("mode")).lifecycles if tables else {}
        return {
            name: provided[name].model_copy(update={"renamed_from": _old_names(table)})
            if name in provided and isinstance(table, dict) and table.keys() == {"renamed_from"}
            else table
            for name, table in tables.items()
        }

    @field_validator("spec_versions", mode="before")
    @classmethod
    def _as_text(cls, versions: Any) -> Any:
        # Unquoted, TOML reads 2024-06-01 as a date.
        if not isinstance(versions, list):
            return versions
        return [str(version) if isinstance(version, date | int) else version for version in versions]

    @field_validator("public_url")
    @classmethod
    def _check_port(cls, url: str) -> str:
        _ = urlsplit(url).port
        return url

    @field_validator("keys")
    @classmethod
    def _check_ids(cls, keys: list[KeySettings]) -> list[KeySettings]:
        if len({key.id for key in keys}) < len(keys):
            raise ValueError("two keys have the same id; give each its own")
        return keys


def _old_names(table: dict[str, Any]) -> list[str]:
    return TypeAdapter[list[str]](OldNames).validate_python(table["renamed_from"])
