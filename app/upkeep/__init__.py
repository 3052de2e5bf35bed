"""What the relay does on the side: retention and alerts."""
