"""What every table of inbox.toml, and of a provider's profile, is validated with."""

import difflib
import ipaddress
import re
from collections.abc import Iterable
from typing import Annotated, Any
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    GetPydanticSchema,
    model_validator,
)
from pydantic_core import core_schema

from webhook_inbox.text.queries import Path, Wildcards

_NUMBERS = (int, float, int | None, float | None)


class Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, table: Any) -> Any:
        fields = {field.alias or name: field for name, field in cls.model_fields.items()}
        for key in table if isinstance(table, dict) else ():
            if key not in fields:
                raise ValueError(f"unknown key {key!r}. {suggest(key, fields)}")
            # Pydantic would take true for 1.
            if isinstance(table[key], bool) and fields[key].annotation in _NUMBERS:
                raise ValueError(f"{key} must be a number")
        return table


def suggest(mistake: str, choices: Iterable[str]) -> str:
    known = sorted(choices)
    folded = {choice.casefold(): choice for choice in known}
    if close := difflib.get_close_matches(mistake.casefold(), folded, n=1):
        return f"Did you mean {folded[close[0]]!r}?"
    return f"Choose from: {', '.join(known)}." if known else "None is defined."


def is_import_path(text: str) -> bool:
    """Whether it is written `package.module:name`."""
    module, _, name = text.partition(":")
    return all(part.isidentifier() for part in [*module.split("."), *name.split(".")])


def built_by(build: Any, given: core_schema.CoreSchema) -> GetPydanticSchema:
    return GetPydanticSchema(lambda *_: core_schema.no_info_after_validator_function(build, given))


def _matching(pattern: str, complaint: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(complaint)
        return text

    return AfterValidator(check)


JmesPath = Annotated[Path, built_by(Path, core_schema.str_schema())]
EventTypes = Annotated[
    Wildcards, built_by(Wildcards, core_schema.list_schema(core_schema.str_schema(), min_length=1))
]
# Names of sources, handlers and lifecycles stand in URLs, labels and commands unescaped.
Name = Annotated[
    str,
    _matching(
        r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}",
        "a name is up to 64 letters, digits and _.-, and can't start with _.-",
    ),
]
ONE_OR_SEVERAL = BeforeValidator(lambda names: [names] if isinstance(names, str) else names)
# `renamed_from`. An empty list says that the table is new.
OldNames = Annotated[list[Name], ONE_OR_SEVERAL, AfterValidator(lambda names: [*dict.fromkeys(names)])]
Variable = Annotated[
    str,
    _matching(
        r"[A-Za-z_][A-Za-z0-9_]*", 'must be the name of an environment variable, such as "SHOP_SECRET"'
    ),
]


def _check_url(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("must be a URL that starts with https://")
    if parts.username or parts.password:
        raise ValueError("must not hold credentials; pass them in a header, from the environment")
    if parts.scheme == "http" and not _is_private(parts.hostname):
        raise ValueError("plain http:// is only for loopback and private hosts; use https://")
    return url


def _is_private(host: str) -> bool:
    try:
        return not ipaddress.ip_address(host).is_global
    except ValueError:
        # A single label is a name on the local network, such as a container's.
        is_single_label = "." not in host and not host[0].isdigit()
        return is_single_label or host.endswith((".localhost", ".local", ".internal", ".svc", ".home.arpa"))


# One that we send requests to.
Url = Annotated[str, Field(pattern=r"^[!-~]+$"), AfterValidator(_check_url)]
