"""Turns [sources] into `Source`s: finds each profile, and reads the keys."""

import time
from pathlib import Path

from webhook_inbox.config.environment import read_secret
from webhook_inbox.config.errors import ConfigError
from webhook_inbox.providers.keys import Key
from webhook_inbox.providers.profile import Profile, built_in, built_in_names
from webhook_inbox.providers.settings import KeySettings, SourceSettings
from webhook_inbox.providers.source import Source
from webhook_inbox.text.schema import suggest


def build_sources(
    settings: dict[str, SourceSettings], providers: dict[str, Profile], folder: Path, *, secrets: bool
) -> dict[str, Source]:
    sources = {}
    for name, each in settings.items():
        where = f"sources.{name}"
        profile = _profile(where, each, providers)
        keys = [
            _read_key(f"{where}.keys[{index}]", key, folder) if secrets else Key(key.id, key.expires)
            for index, key in enumerate(each.keys)
        ]
        token_variable = each.verify_token_env if secrets else None
        verify_token = token_variable and read_secret(f"{where}.verify_token_env", token_variable)
        try:
            sources[name] = Source(name, each, profile, keys, verify_token)
        except ValueError as error:
            raise ConfigError(f"{where}: {error}") from None
    _refuse_shared_keys(sources)
    return sources


def _profile(where: str, settings: SourceSettings, providers: dict[str, Profile]) -> Profile:
    name, known = settings.provider, [*providers, *built_in_names()]
    if name not in known:
        raise ConfigError(f"{where}.provider: no provider is named {name!r}. {suggest(name, known)}")
    if name in providers and settings.mode:
        raise ConfigError(f"{where}.mode: only built-in providers have modes; remove it")
    try:
        return providers.get(name) or built_in(name, settings.mode)
    except ValueError as error:
        raise ConfigError(f"{where}.mode: {error}") from None


def _read_key(where: str, settings: KeySettings, folder: Path) -> Key:
    unread = Key(settings.id, settings.expires)
    try:
        text = (
            read_secret(f"{where}.env", settings.env)
            if settings.env
            else _read_file(where, folder / str(settings.file))
        )
    except ConfigError:
        # An old secret may be deleted before its line is.
        if unread.has_expired(time.time()):
            return unread
        raise
    return Key(settings.id, settings.expires, text)


def _read_file(where: str, path: Path) -> str:
    try:
        text = path.read_text(encoding="utf-8-sig").strip()
    except OSError as error:
        raise ConfigError(f"{where}.file: can't read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise ConfigError(f"{where}.file: {path} is not UTF-8 text. Save it as UTF-8.") from None
    if not text:
        raise ConfigError(f"{where}.file: {path} is empty. Put the key in it.")
    return text


def _refuse_shared_keys(sources: dict[str, Source]) -> None:
    holders: dict[str, dict[str, Source]] = {}
    for source in sources.values():
        for key in source.keys:
            if key.text and not key.has_expired(time.time()):
                holders.setdefault(key.text.removeprefix("whsec_").rstrip("="), {})[source.name] = source
    for sharing in holders.values():
        _refuse_shared_addresses(sharing)
        exposed = [
            source for source in sharing.values() if len(sharing) > 1 and not source.scheme.share_key()
        ]
        # A Discord application has one key for both its endpoints, which take different shapes.
        modes = {source.settings.mode or "events" for source in exposed if source.provider == "discord"}
        if len(exposed) > max(len(modes), 1):
            first, second = exposed[0].name, exposed[-1].name
            raise ConfigError(
                f"sources.{second}.keys: the source {first!r} has the same secret, and neither scheme "
                "signs the route or URL, so a delivery for one would pass at the other. Give each its own."
            )


def _refuse_shared_addresses(sharing: dict[str, Source]) -> None:
    """A signed address tells sources apart only if theirs differ. A copied table may have kept it."""
    first_at: dict[str, str] = {}
    for name, source in sharing.items():
        setting = "endpoint_id" if source.settings.endpoint_id else "public_url"
        address = getattr(source.settings, setting)
        if address and first_at.setdefault(address, name) != name:
            raise ConfigError(
                f"sources.{name}.{setting}: the source {first_at[address]!r} has the same key and {setting}, "
                "so a delivery for one would pass at the other. Give each its own."
            )
