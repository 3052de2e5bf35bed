"""What keeps an inbox healthy: retention, alerts, and the checks before a release."""
