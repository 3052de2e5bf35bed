"""The environment and inbox.toml, validated. Pure: no Flask, no database."""
