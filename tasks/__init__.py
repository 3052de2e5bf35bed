"""The worker role in a checkout or the image: `celery -A tasks worker`."""

from webhook_inbox import create_celery

celery = create_celery()
