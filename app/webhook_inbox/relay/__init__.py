"""The outbox relay, the only thing that publishes. It sees only committed rows."""
