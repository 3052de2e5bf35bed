"""The user's own application, which [app] names: loading it, and running handlers inside it."""
