"""Strangers' bytes and text: parsing them, querying them, and keeping them harmless. Pure."""
