# Loaded with the settings, so that every @shared_task uses it.
from mysite.celery import app as celery_app

__all__ = ["celery_app"]
