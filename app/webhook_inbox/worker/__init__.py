"""The worker's job: rank each event and run its handlers, in the transaction that finishes it."""
