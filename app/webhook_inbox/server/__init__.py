"""The stand-alone service: its Flask and Celery applications, and what readies their processes."""
