"""What happens after an event's commit: requests to services, and calls of `after_commit` handlers.

Both are forwards to a destination. `chains` records them in order, `limiter` decides how many may run,
`sender` makes the attempts, and `records` stores how each ended.
"""
