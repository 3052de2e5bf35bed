"""`renamed_from`: what has run is stored under names, so a renamed table takes those rows with it."""
