"""A provider as data. The built-in profiles and a user's [providers.NAME] have this one format."""

import tomllib
from contextlib import suppress
from functools import cache
from importlib import resources
from string import Formatter
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from webhook_inbox.providers.delivery import Reply
from webhook_inbox.providers.fields import Fields
from webhook_inbox.ranks.lifecycle import Lifecycle
from webhook_inbox.text.documents import Malformed
from webhook_inbox.text.safety import as_name
from webhook_inbox.text.schema import JmesPath, Name, Table, suggest

Encoding = Literal["text", "hex", "base64"]
# One name, or several of which the first present counts.
Headers = Annotated[
    list[Annotated[str, Field(pattern=r"^[A-Za-z0-9.-]+$"), AfterValidator(str.lower)]],
    BeforeValidator(lambda names: [names] if isinstance(names, str) else names),
]
_PLACEHOLDERS = ("body", "timestamp", "id", "key_id", "method", "path", "url", "endpoint_id")


class Signature(Table):
    header: Headers = Field(min_length=1)
    # Set if the header holds several entries. Those that start with `prefix` are signatures.
    separator: str | None = Field(None, min_length=1)
    prefix: str = ""
    signed: str = "{body}"
    algorithm: Literal[
        "hmac-sha256", "hmac-sha1", "hmac-sha512", "ed25519", "ed25519-sha256", "ecdsa-sha256", "token"
    ] = "hmac-sha256"
    encoding: Literal["hex", "base64"] = "hex"
    key_prefix: str = ""
    key_encoding: Encoding = "text"
    # The timestamp has a header of its own, or is the entry with this prefix.
    timestamp_header: Headers = Field(default_factory=list)
    timestamp_prefix: str | None = None
    timestamp_format: Literal["seconds", "milliseconds", "rfc3339"] = "seconds"
    id_header: Headers = Field(default_factory=list)
    key_id_header: Headers = Field(default_factory=list)

    def pieces(self) -> list[tuple[bytes, str | None]]:
        """`signed` as literal bytes, each with the placeholder that follows it."""
        return [(literal.encode(), name) for literal, name, _, _ in Formatter().parse(self.signed)]

    def covers(self, placeholder: str) -> bool:
        return self.algorithm != "token" and any(name == placeholder for _, name in self.pieces())

    @model_validator(mode="after")
    def _check(self) -> Self:
        for _, name in self.pieces():
            if name is not None and name not in _PLACEHOLDERS:
                raise ValueError(f"signed: unknown placeholder {{{name}}}. {suggest(name, _PLACEHOLDERS)}")
        if self.algorithm != "token" and not self.covers("body"):
            raise ValueError("signed must hold {body}, or anyone could change it")
        if self.covers("timestamp") != bool(self.timestamp_header or self.timestamp_prefix):
            raise ValueError(
                "{timestamp} in signed, and timestamp_header or timestamp_prefix, need each other"
            )
        if self.timestamp_prefix and not self.separator:
            raise ValueError('timestamp_prefix needs the separator between entries, such as ","')
        for name in ("id", "key_id"):
            if self.covers(name) and not getattr(self, f"{name}_header"):
                raise ValueError(f"{{{name}}} in signed needs {name}_header")
        return self


class ReplySettings(Table):
    status: int = Field(200, ge=200, le=299)
    body: str = ""
    content_type: str = Field("application/json", pattern=r"^[ -~]+$")

    def reply(self) -> Reply:
        return Reply(self.status, self.body.encode(), self.content_type)


class Handshake(ReplySettings):
    """An authentic delivery of this type is answered, and not stored."""

    type: str
    # The text to answer with, in place of `body`.
    echo: JmesPath | None = None

    def answer_to(self, payload: Any) -> Reply:
        with suppress(Malformed):
            if self.echo and (text := as_name(self.echo(payload))):
                return Reply(self.status, text.encode(), "text/plain; charset=utf-8")
        return self.reply()


class Sample(Table):
    """For `send`. In `body`: {id}, {type}, {noun}, {action}, {resource}, {state}, {time}, {unix}."""

    type: str
    body: Any
    is_form: bool = False


class Profile(Table):
    # The code that verifies it: a module in schemes/.
    scheme: Literal["template", "standard_webhooks", "meta", "twilio", "adyen", "midtrans", "rfc9421"] = (
        "template"
    )
    signature: Signature | None = None
    fields: Fields = Field(default_factory=Fields)
    # Gives the list of a delivery's items, each of which is an event.
    batch: JmesPath | None = None
    reply: ReplySettings | None = None
    handshake: Handshake | None = None
    # Keys in a payload that are never shown, exported or forwarded.
    credentials: list[str] = Field(default_factory=list)
    spec_versions: list[str] | None = None
    max_body_bytes: int = Field(5 * 2**20, gt=0)
    # For how long the provider may send an event again, by itself or when asked to.
    retry_days: float = Field(3, ge=0)
    lifecycles: dict[Name, Lifecycle] = Field(default_factory=dict)
    sample: Sample | None = None

    @model_validator(mode="before")
    @classmethod
    def _extend(cls, table: Any) -> Any:
        return _extended(table) if isinstance(table, dict) else table

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.signature is None and self.scheme in ("template", "standard_webhooks", "meta"):
            raise ValueError("signature is required: add at least signature.header")
        if self.batch and self.fields.event_id and all(part.headers for part in self.fields.event_id.parts):
            raise ValueError(
                "a batch's items can't share a header as their ID; read it from each, or omit it"
            )
        return self


_FOLDER = resources.files("webhook_inbox.providers") / "profiles"


def built_in_names() -> list[str]:
    return sorted(file.name.removesuffix(".toml") for file in _FOLDER.iterdir())


@cache
def built_in(name: str, mode: str | None = None) -> Profile:
    """Raises ValueError for an unknown name or mode."""
    return Profile.model_validate(_table(name, mode))


def _table(name: str, mode: str | None = None) -> dict[str, Any]:
    if name not in built_in_names():
        raise ValueError(f"no provider is named {name!r}. {suggest(str(name), built_in_names())}")
    table = tomllib.loads((_FOLDER / f"{name}.toml").read_text())
    modes = table.pop("modes", {})
    if mode is not None and mode not in modes:
        raise ValueError(f"{name} has no mode {mode!r}. {suggest(mode, modes)}")
    return _extended(_merged(table, modes[mode or next(iter(modes))]) if modes else table)


def _extended(table: dict[str, Any]) -> dict[str, Any]:
    own = {key: value for key, value in table.items() if key != "extends"}
    return _merged(_table(table["extends"]), own) if "extends" in table else own


def _merged(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """A table's keys replace the base's one by one. What lies deeper is replaced whole."""
    return base | {
        key: base[key] | value if isinstance(value, dict) and isinstance(base.get(key), dict) else value
        for key, value in changes.items()
    }
