"""The Alembic scripts. The wheel carries them as `webhook_inbox.migrations`."""
