"""Webhook Inbox."""
