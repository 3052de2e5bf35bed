"""Serves /webhooks/<source> from a Django project: `include("webhook_inbox.django.urls")`."""
