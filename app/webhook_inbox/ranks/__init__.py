"""Which of a resource's events is the greatest, and so gives it its state. Pure."""
