"""Webhook Inbox. Handlers need nothing from here; `Event` is for those who want its type."""

from app.process.event import Event

__all__ = ["Event"]
