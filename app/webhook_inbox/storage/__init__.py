"""The tables, and the one place where PostgreSQL and SQLite differ."""
