"""`check` reads a deployment, and `drill` plays the provider against a source."""
