"""Our gunicorn settings, without the hooks that start the inbox."""

from webhook_inbox.server.gunicorn_conf import *  # noqa: F403

del post_worker_init  # noqa: F821
