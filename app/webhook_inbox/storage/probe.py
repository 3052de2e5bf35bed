"""Whether a delivery could be stored now. A database that answers may still be read-only or full."""

import secrets

from sqlalchemy import delete, insert

from webhook_inbox.storage.database import Database
from webhook_inbox.storage.tables import deliveries

# Enough to need new room: a page in PostgreSQL, and in SQLite as much of its log as a delivery takes.
_BYTES = {"postgresql": 8192, "sqlite": 65_536}


def try_storing(database: Database) -> None:
    """Commits a transaction that adds a body and deletes it. Raises whatever storing a delivery would."""
    # Real IDs are positive, and random bytes can't be compressed.
    key, body = -1 - secrets.randbits(62), secrets.token_bytes(_BYTES[database.engine.dialect.name])
    with database.write_briefly(patience=2) as connection:
        connection.execute(insert(deliveries).values(id=key, headers="{}", body=body))
        connection.execute(delete(deliveries).filter_by(id=key))
