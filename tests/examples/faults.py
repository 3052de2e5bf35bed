"""Copied beside an example, to go wrong after its handler has returned, and so after its own commit."""

import os
import pkgutil
import time
from pathlib import Path

handler = pkgutil.resolve_name(os.environ["WRAPPED_HANDLER"])


def handle(event, session):
    handler(event, session)
    if event.resource_id.startswith("in_failing") and event.attempt <= 2:
        Path(event.resource_id).touch()
        raise RuntimeError("failed after the commit")
    if Path("hold").exists():
        Path("hold").write_text(str(os.getpid()))
        time.sleep(600)
