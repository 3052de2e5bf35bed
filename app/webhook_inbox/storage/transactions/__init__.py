"""The transaction that finishes an event: the worker's connection, and how handlers share it safely."""
