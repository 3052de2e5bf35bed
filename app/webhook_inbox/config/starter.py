"""The files that a first `serve` writes."""

import os
import secrets
from pathlib import Path

_CONFIG = """\
# Served at POST /webhooks/demo. Its secret is in .env, beside this file.
[sources.demo]
provider = "generic"
keys = [{ id = "1", env = "DEMO_SECRET" }]

# To run your own code once for each paid resource, put
#     def fulfil(event, session): ...
# in hooks.py, beside this file, and uncomment this:
#
# [handlers.fulfil]
# source = "demo"
# on = "first"
# states = ["@paid"]
# call = "hooks:fulfil"
"""


def write_starter(config_path: Path) -> None:
    """Adds to a .env that is there already, and keeps any secret that is set."""
    missing = [name for name in ("DEMO_SECRET", "INBOX_ADMIN_TOKEN") if not os.environ.get(name)]
    secrets_path = config_path.with_name(".env")
    secrets_path.touch(0o600)
    secrets_path.chmod(0o600)
    with secrets_path.open("a") as file:
        file.write("\n" if file.tell() else "")
        for name in missing:
            os.environ[name] = secrets.token_urlsafe(32)
            file.write(f"{name}={os.environ[name]}\n")
    config_path.write_text(_CONFIG)
