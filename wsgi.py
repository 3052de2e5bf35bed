"""The web role in a checkout or the image: `gunicorn wsgi:app`. `flask db` finds it here too."""

from webhook_inbox import create_app

app = create_app()
