"""Webhook Inbox. Handlers need nothing from here; `Event` is for those who want its type."""

from typing import TYPE_CHECKING

from webhook_inbox.worker.event import Event

if TYPE_CHECKING:
    from celery import Celery
    from flask import Flask

__all__ = ["Event", "create_app", "create_celery"]


# Both import late, since gunicorn's master imports this package before gevent patches the standard library.
def create_app() -> "Flask":
    """The stand-alone service's Flask application: webhooks, health checks, dashboard, API and metrics."""
    from webhook_inbox.config.env_file import export_variables
    from webhook_inbox.server import factory

    export_variables()
    return factory.create_app()


def create_celery() -> "Celery":
    """The worker role's Celery application."""
    from webhook_inbox.server import worker_role

    return worker_role.create_celery()
