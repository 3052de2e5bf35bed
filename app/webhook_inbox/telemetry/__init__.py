"""What the roles say about themselves: log lines, counts and heartbeats."""
