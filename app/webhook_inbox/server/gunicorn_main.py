"""gunicorn, as `webhook-inbox web` runs it."""

import os

from gunicorn.app.wsgiapp import WSGIApplication


class Gunicorn(WSGIApplication):  # type: ignore[misc]
    def chdir(self) -> None:
        """gunicorn would also put the folder first on sys.path, where its modules would displace ours."""
        os.chdir(self.cfg.chdir)


if __name__ == "__main__":
    Gunicorn(prog="webhook-inbox web").run()
