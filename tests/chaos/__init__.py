"""The fault run: `python -m tests.chaos`. docs/recovery.md has its method."""
