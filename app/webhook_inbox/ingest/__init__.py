"""Receiving: from an HTTP request to committed rows, whatever framework serves it."""
