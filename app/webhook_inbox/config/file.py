"""Reads inbox.toml, and checks what no single table can check alone."""

import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import Field, ValidationError

from webhook_inbox.config.alerts import AlertSettings
from webhook_inbox.config.application import Location
from webhook_inbox.config.errors import ConfigError, explain
from webhook_inbox.config.handlers import HandlerSettings
from webhook_inbox.config.retention import Retention
from webhook_inbox.config.risk_exceptions import RiskException
from webhook_inbox.config.secrets import configured_secrets
from webhook_inbox.config.sources import build_sources
from webhook_inbox.config.tuning import Retry, Worker
from webhook_inbox.providers.profile import Profile
from webhook_inbox.providers.settings import SourceSettings
from webhook_inbox.providers.source import Source
from webhook_inbox.ranks.lifecycle import Lifecycle
from webhook_inbox.text.schema import Name, suggest


class Settings(Location):
    """The file, as written."""

    providers: dict[Name, Profile] = Field(default_factory=dict)
    sources: dict[Name, SourceSettings] = Field(min_length=1)
    handlers: dict[Name, HandlerSettings] = Field(default_factory=dict)
    retry: Retry = Field(default_factory=Retry)
    worker: Worker = Field(default_factory=Worker)
    retention: Retention = Field(default_factory=Retention)
    alerts: AlertSettings | None = None
    exceptions: list[RiskException] = Field(default_factory=list)

    @property
    def destinations(self) -> dict[str, HandlerSettings]:
        """The handlers that run after the commit: those with `forward`, and those with `after_commit`."""
        return {name: handler for name, handler in self.handlers.items() if not handler.is_in_transaction}


@dataclass(frozen=True)
class Config:
    folder: Path
    settings: Settings
    sources: dict[str, Source]

    @cached_property
    def secrets(self) -> frozenset[str]:
        """To be kept out of errors, replies and pages."""
        return configured_secrets(
            self.sources.values(), self.settings.handlers.values(), self.settings.alerts
        )


def load_config(path: Path, *, secrets: bool = True) -> Config:
    """Without `secrets`, keys aren't read: enough for a command that verifies and signs nothing."""
    with _reading(path) as tables:
        settings = Settings.model_validate(tables)
        sources = build_sources(settings.sources, settings.providers, path.parent, secrets=secrets)
        for name, handler in settings.handlers.items():
            _check_handler(f"handlers.{name}", handler, sources)
        _check_old_names(settings)
        for source in sources.values():
            settings.retention.check_against(source)
    return Config(path.parent, settings, sources)


def load_location(path: Path) -> Location:
    """A database can be migrated and read with no inbox.toml, or with mistakes in its other tables."""
    if not path.exists():
        return Location()
    with _reading(path) as tables:
        return Location.model_validate(
            {name: tables[name] for name in Location.model_fields if name in tables}
        )


@contextmanager
def _reading(path: Path) -> Iterator[dict[str, Any]]:
    try:
        yield tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except FileNotFoundError:
        raise ConfigError(
            f"{path} does not exist. Set INBOX_CONFIG, or run `webhook-inbox serve` to get a starter."
        ) from None
    except UnicodeDecodeError as error:
        raise ConfigError(f"{path} is not UTF-8 (at byte {error.start}). Save it as UTF-8.") from None
    except ValidationError as error:
        raise ConfigError(f"{path}:\n  {explain(error)}") from None
    except (OSError, tomllib.TOMLDecodeError, ConfigError) as error:
        raise ConfigError(f"{path}:\n  {error}") from None


def _check_old_names(settings: Settings) -> None:
    """What has run under an old name can go to only one new name."""
    claims = [(f"sources.{name}", "", each.renamed_from) for name, each in settings.sources.items()]
    claims += [
        (f"handlers.{name}", s, each.renamed_from)
        for name, each in settings.handlers.items()
        for s in each.sources
    ]
    claimed: dict[tuple[str, str], str] = {}
    for key, source, old_names in claims:
        for old in old_names or ():
            if (other := claimed.setdefault((source, old), key)) != key:
                raise ConfigError(f"{key}.renamed_from: {other} is renamed from {old!r} too. Keep it on one.")


def _check_handler(key: str, handler: HandlerSettings, sources: dict[str, Source]) -> None:
    by_source = {name: _lifecycles_of(key, handler, name, sources) for name in handler.sources}
    for name in handler.lifecycles or ():
        if not any(name in lifecycles for lifecycles in by_source.values()):
            known = {each for source in handler.sources for each in sources[source].lifecycles}
            raise ConfigError(
                f"{key}.lifecycle: no source of the handler has {name!r}. {suggest(name, known)}"
            )
    every = [lifecycle for lifecycles in by_source.values() for lifecycle in lifecycles.values()]
    for state in handler.states or ():
        if not any(lifecycle.states_named(state) for lifecycle in every):
            known = {name for each in every for name in [*each.places, *(f"@{g}" for g in each.groups)]}
            raise ConfigError(
                f"{key}.states: no lifecycle of the source has {state!r}. {suggest(state, known)}"
            )
    for name, lifecycles in by_source.items():
        if handler.states and not any(
            each.states_named(s) for each in lifecycles.values() for s in handler.states
        ):
            raise ConfigError(
                f"{key}.states: the source {name!r} has none of these, so it would never run for it."
            )


def _lifecycles_of(
    key: str, handler: HandlerSettings, name: str, sources: dict[str, Source]
) -> dict[str, Lifecycle]:
    """Those of one of the handler's sources that it is for."""
    if name not in sources:
        raise ConfigError(f"{key}.source: no source is named {name!r}. {suggest(name, sources)}")
    lifecycles = sources[name].lifecycles
    if wanted := handler.lifecycles:
        if not any(each in lifecycles for each in wanted):
            hint = suggest(wanted[0], lifecycles)
            hint += " List one for each source." if len(handler.sources) > 1 else ""
            raise ConfigError(f"{key}.lifecycle: the source {name!r} has no lifecycle {wanted[0]!r}. {hint}")
        lifecycles = {each: lifecycles[each] for each in wanted if each in lifecycles}
    if handler.on != "event" and not lifecycles:
        raise ConfigError(
            f'{key}.on: "{handler.on}" needs a lifecycle. Give the source {name!r} one, or use "event".'
        )
    provided = sources[name].profile.lifecycles
    if rivals := handler.rival_lifecycles({k: v for k, v in lifecycles.items() if k in provided}):
        raise ConfigError(
            f'{key}.lifecycle: "first" would run once in each of {", ".join(rivals)}, and one purchase can '
            f'be several of these. Choose one, such as lifecycle = "{rivals[0]}".'
        )
    return lifecycles
