"""/api: the same reads and actions as JSON."""
