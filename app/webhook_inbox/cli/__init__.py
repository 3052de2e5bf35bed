"""`webhook-inbox …` and `flask inbox …`. A command parses its input, calls a function, and shows the result.

Celery, rich and the like are imported by the commands that use them, so that the others start quickly.
"""
