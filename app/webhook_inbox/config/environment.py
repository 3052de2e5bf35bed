"""Settings that differ between machines. They come from the environment, or a .env file."""

from dataclasses import dataclass, field
from pathlib import Path

from webhook_inbox.config.env_file import config_path, read_variables
from webhook_inbox.config.errors import ConfigError


@dataclass(frozen=True)
class Environment:
    config_path: Path
    database: str | None = field(default=None, repr=False)
    redis_url: str | None = field(default=None, repr=False)
    admin_token: str | None = field(default=None, repr=False)

    @classmethod
    def read(cls) -> "Environment":
        """Leaves os.environ as it is. Raises ConfigError."""
        variables = read_variables()
        return cls(
            config_path(variables),
            variables.get("DATABASE_URL") or None,
            _redis_url(variables.get("REDIS_URL") or None),
            variables.get("INBOX_ADMIN_TOKEN") or None,
        )


def _redis_url(url: str | None) -> str | None:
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
    if secret := read_variables().get(variable, "").strip():
        return secret
    # A secret pasted in place of a variable's name must not be echoed.
    is_name = variable.isupper() and len(variable) < (64 if "_" in variable else 16)
    name = variable if is_name else "that it names"
    raise ConfigError(f"{key}: the variable {name} is not set, or is empty. Set it, or add it to .env.")
