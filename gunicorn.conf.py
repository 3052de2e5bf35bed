from webhook_inbox.server.gunicorn_conf import *  # noqa: F403
