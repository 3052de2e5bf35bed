"""What the inbox needs of the user's application. This base class stands for having none."""

from contextlib import AbstractContextManager, nullcontext

from sqlalchemy import URL


class Application:
    # That of its default database, if it has one.
    database_url: URL | None = None

    def context(self) -> AbstractContextManager[object]:
        """Around code that runs outside an event's transaction. Any thread may enter one."""
        return nullcontext()
