"""Reads inbox.toml, and checks what no single table can check alone."""

import tomllib
from dataclasses import dataclass
from pathlib import Path

from pydantic import Field, ValidationError

from webhook_inbox.config.alerts import AlertSettings
from webhook_inbox.config.errors import ConfigError, explain
from webhook_inbox.config.handlers import HandlerSettings
from webhook_inbox.config.retention import Retention
from webhook_inbox.config.risk_exceptions import RiskException
from webhook_inbox.config.sources import build_sources
from webhook_inbox.config.tuning import Retry, Worker
from webhook_inbox.providers.profile import Profile
from webhook_inbox.providers.settings import SourceSettings
from webhook_inbox.providers.source import Source
from webhook_inbox.text.schema import Name, Table, suggest


class Settings(Table):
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
        return {name: handler for name, handler in self.handlers.items() if handler.forward}


@dataclass(frozen=True)
class Config:
    folder: Path
    settings: Settings
    sources: dict[str, Source]


def load_config(path: Path, *, secrets: bool = True) -> Config:
    """Without `secrets`, keys aren't read: enough for a command that verifies and signs nothing."""
    try:
        settings = Settings.model_validate(tomllib.loads(path.read_text(encoding="utf-8-sig")))
        sources = build_sources(settings.sources, settings.providers, path.parent, secrets=secrets)
        for name, handler in settings.handlers.items():
            _check_handler(f"handlers.{name}", handler, sources)
        for source in sources.values():
            settings.retention.check_against(source)
    except FileNotFoundError:
        raise ConfigError(
            f"{path} does not exist. Set INBOX_CONFIG, or run `flask inbox serve` to get a starter."
        ) from None
    except UnicodeDecodeError as error:
        raise ConfigError(f"{path} is not UTF-8 (at byte {error.start}). Save it as UTF-8.") from None
    except ValidationError as error:
        raise ConfigError(f"{path}:\n  {explain(error)}") from None
    except (OSError, tomllib.TOMLDecodeError, ConfigError) as error:
        raise ConfigError(f"{path}:\n  {error}") from None
    return Config(path.parent, settings, sources)


def _check_handler(key: str, handler: HandlerSettings, sources: dict[str, Source]) -> None:
    if handler.source not in sources:
        raise ConfigError(
            f"{key}.source: no source is named {handler.source!r}. {suggest(handler.source, sources)}"
        )
    lifecycles = sources[handler.source].lifecycles
    if handler.lifecycle:
        if handler.lifecycle not in lifecycles:
            hint = suggest(handler.lifecycle, lifecycles)
            raise ConfigError(f"{key}.lifecycle: the source has no lifecycle {handler.lifecycle!r}. {hint}")
        lifecycles = {handler.lifecycle: lifecycles[handler.lifecycle]}
    if handler.on != "event" and not lifecycles:
        raise ConfigError(f'{key}.on: "{handler.on}" needs a lifecycle. Give the source one, or use "event".')
    provided = sources[handler.source].profile.lifecycles
    if rivals := handler.rival_lifecycles({k: v for k, v in lifecycles.items() if k in provided}):
        raise ConfigError(
            f'{key}.lifecycle: "first" would run once in each of {", ".join(rivals)}, and one purchase can '
            f'be several of these. Choose one, such as lifecycle = "{rivals[0]}".'
        )
    for state in handler.states or ():
        if not any(lifecycle.states_named(state) for lifecycle in lifecycles.values()):
            known = {
                name
                for each in lifecycles.values()
                for name in [*each.places, *(f"@{g}" for g in each.groups)]
            }
            raise ConfigError(
                f"{key}.states: no lifecycle of the source has {state!r}. {suggest(state, known)}"
            )
