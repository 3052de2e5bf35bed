"""A shop that is paid through webhooks. It imports nothing from Webhook Inbox."""
