"""`flask inbox …`. A command parses its input, calls one function, and presents the result.

Celery, rich and the like are imported by the commands that use them, so that the others start quickly.
"""
