"""A rehearsal of what can go wrong with one source, on a copy of it."""
