"""The worker role: `celery -A tasks worker`."""

from app.inbox import Inbox
from app.relay.broker import FORWARD_TASK, PROCESS_TASK, make_celery
from tasks.role import WorkerRole

inbox = Inbox()
celery = make_celery(inbox.environment)
celery.conf.worker_consumer = "tasks.consumer:EagerConsumer"
role = WorkerRole(inbox, celery)


@celery.task(name=PROCESS_TASK)  # type: ignore[untyped-decorator]
def process(events: list[int]) -> None:
    """`events` are IDs of rows in webhook_events. A payload never passes through the broker."""
    role.process(events)


@celery.task(name=FORWARD_TASK)  # type: ignore[untyped-decorator]
def forward(events: list[int], destination: str) -> None:
    role.courier.send(destination, events)
