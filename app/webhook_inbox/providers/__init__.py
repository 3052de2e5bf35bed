"""How each provider signs and shapes its deliveries. Pure: no Flask, no database.

A provider is a profile (`profiles/*.toml`). `schemes/` has the one verifier that most of them share,
and code for the odd ones. `Source` puts a profile, keys and settings together.
"""
