"""Settings that differ between machines. They come from the environment, or a .env file."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from dotenv import load_dotenv

from webhook_inbox.config.errors import ConfigError


@dataclass(frozen=True)
class Environment:
    config_path: Path
    database: str | None = field(default=None, repr=False)
    redis_url: str | None = field(default=None, repr=False)
    admin_token: str | None = field(default=None, repr=False)

    @classmethod
    def read(cls) -> "Environment":
        _load(Path(".env"))
        config_path = Path(os.environ.get("INBOX_CONFIG") or "inbox.toml").absolute()
        _load(config_path.with_name(".env"))
        return cls(
            config_path,
            os.environ.get("DATABASE_URL") or None,
            _redis_url(),
            os.environ.get("INBOX_ADMIN_TOKEN") or None,
        )


def _load(path: Path) -> None:
    try:
        load_dotenv(path, encoding="utf-8-sig")
    except OSError as error:
        raise ConfigError(f"can't read {path.absolute()}: {error.strerror}") from None
    except ValueError:
        raise ConfigError(f"{path.absolute()} is not UTF-8 text. Save it as UTF-8.") from None


def _redis_url() -> str | None:
    url = os.environ.get("REDIS_URL") or None
    # Celery would take anything else for an AMQP server, and wait for it for ever.
    if url and not url.startswith(("redis://", "rediss://", "redis+socket://")):
        raise ConfigError(
            "REDIS_URL must name a Redis server. Write redis://host:6379/0, or rediss:// for TLS"
        )
    if url and url.startswith("rediss://") and "ssl_cert_reqs=" not in url:
        # Celery would accept any certificate.
        return f"{url}{'&' if '?' in url else '?'}ssl_cert_reqs=required"
    return url


def read_secret(key: str, variable: str) -> str:
    """`key` is where inbox.toml names the variable."""
    if secret := os.environ.get(variable, "").strip():
        return secret
    # A secret pasted in place of a variable's name must not be echoed.
    is_name = variable.isupper() and len(variable) < (64 if "_" in variable else 16)
    name = variable if is_name else "that it names"
    raise ConfigError(f"{key}: the variable {name} is not set, or is empty. Set it, or add it to .env.")
