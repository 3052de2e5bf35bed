"""Background tasks that run in the relay: retention and alerts."""
