"""`python -P -m tasks`: the worker, where a tasks.py in the current folder would mislead `celery -A`."""

from tasks import celery

celery.worker_main(["--quiet", "worker"])
