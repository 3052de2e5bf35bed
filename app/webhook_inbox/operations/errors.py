class NotFound(Exception):
    """No such event, resource or source."""


class Impossible(Exception):
    """The request is understood, but can't be carried out. The message says why, and what can."""
