"""The web role, `gunicorn wsgi:app`, and where `flask` finds the commands."""

from app.factory import create_app

app = create_app()
