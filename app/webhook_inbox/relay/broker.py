"""Celery, set up so that the broker may lose its messages: the outbox publishes them again."""

import os
import re
from collections.abc import Sequence
from typing import Any

from celery import Celery
from celery.loaders.base import BaseLoader
from kombu import Queue
from kombu.exceptions import ChannelError

from webhook_inbox.config.environment import Environment
from webhook_inbox.config.errors import ConfigError
from webhook_inbox.storage.tables import Lane

PROCESS_TASK = "webhook_inbox.process"
FORWARD_TASK = "webhook_inbox.forward"

# By words in the message, since kombu wraps some of Redis's errors in its own.
_CLUSTER = re.compile("cluster|slot", re.I)
_ADVICE = {
    "replica": "It is a replica. REDIS_URL must lead to the primary.",
    "auth|password|permission": "Check the user and password in REDIS_URL.",
    "refused|timeout|no such file": "Is Redis running, and is REDIS_URL right?",
}


def queue_name(lane: Lane) -> str:
    return f"webhook_inbox.{lane}"


class _NoConfigLoader(BaseLoader):  # type: ignore[misc]
    def read_configuration(self, *_: object) -> None:
        """Celery would import the module that CELERY_CONFIG_MODULE names."""


class _IsolatedCelery(Celery):  # type: ignore[misc]
    """Leaves what is global to the user's own Celery: its variables, and the current and default application.

    CELERY_BROKER_URL and the like override any setting that is read as an attribute of `conf`.
    """

    backend_cls = "disabled"

    def connection_for_read(self, url: str | None = None, **options: Any) -> Any:
        return super().connection_for_read(url or self.conf["broker_url"], **options)

    def connection_for_write(self, url: str | None = None, **options: Any) -> Any:
        return super().connection_for_write(url or self.conf["broker_url"], **options)

    def set_current(self) -> None:
        """A starting worker calls this, after which a `@shared_task` would be sent to our broker."""

    def set_default(self) -> None:
        """As `set_current`."""


def make_celery(environment: Environment) -> Celery:
    celery = _IsolatedCelery("webhook_inbox", loader=_NoConfigLoader, fixups=[], set_as_current=False)
    celery.conf.update(
        task_queues=[Queue(queue_name(lane), routing_key=queue_name(lane)) for lane in Lane],
        task_default_queue=queue_name(Lane.BATCH),
        task_ignore_result=True,
        accept_content=["json"],
        worker_prefetch_multiplier=1,
        worker_enable_remote_control=False,
        worker_redirect_stdouts=False,
        # Importing the user's handlers may take a while.
        worker_proc_alive_timeout=60,
        broker_connection_retry_on_startup=True,
        broker_connection_max_retries=None,
        # Or a worker would exit when Redis refuses a command, as a replica does in a failover.
        broker_channel_error_retry=True,
        # It applies to no task of ours, but Celery warns at each reconnection unless it is set.
        worker_cancel_long_running_tasks_on_connection_loss=True,
    )
    if environment.redis_url:
        celery.conf.update(
            broker_url=environment.redis_url,
            broker_transport_options={
                "socket_timeout": 2,
                "socket_connect_timeout": 2,
                "ack_emulation": False,
            },
            # More than the cores on a small host, so that a few slow handlers don't take every process.
            worker_concurrency=min(max(os.cpu_count() or 1, 4), 16),
        )
    else:
        celery.conf.update(
            broker_url="memory://localhost/",
            broker_transport_options={"polling_interval": 0.02},
            worker_pool="solo",
            worker_concurrency=1,
        )
    return celery


def try_writing(celery: Celery) -> None:
    """Raises ConfigError for Redis Cluster, and Redis's own error if it would refuse a message."""
    # Slow to import, and embedded mode never needs it.
    from redis import ResponseError

    try:
        with celery.connection_for_write(transport_options={"max_retries": 0}) as connection:
            # Neither key exists. Like a worker's queues, they would be in different slots of a cluster.
            connection.default_channel.client.delete("webhook_inbox.check.1", "webhook_inbox.check.2")
    except Exception as error:
        if isinstance(error.__cause__ or error, ResponseError) and _CLUSTER.search(f"{error!r} {error}"):
            raise ConfigError(
                "REDIS_URL names a Redis Cluster, where a worker can't wait on several queues. "
                "Use a Redis with cluster mode off."
            ) from None
        raise


def refuse_cluster(celery: Celery) -> None:
    """For a role that is starting. It waits out any other fault of Redis's."""
    try:
        try_writing(celery)
    except ConfigError:
        raise
    except Exception:
        return


def advice_about(error: Exception) -> str:
    matching = (advice for words, advice in _ADVICE.items() if re.search(words, str(error), re.I))
    return next(matching, "Check REDIS_URL, and Redis's log.")


class Publisher:
    """Fails at once, and reconnects at its next use: a row that wasn't published just falls due again."""

    def __init__(self, celery: Celery) -> None:
        self._celery = celery
        self._connection: Any = None

    def waiting(self, lane: Lane) -> int:
        """How many messages no worker has taken yet."""
        try:
            return int(self._channel().queue_declare(queue_name(lane), passive=True).message_count)
        except ChannelError:
            # In Redis, an empty queue doesn't exist.
            return 0

    def publish(self, lane: Lane, events: Sequence[int], destination: str) -> None:
        task, arguments = (FORWARD_TASK, [events, destination]) if destination else (PROCESS_TASK, [events])
        producer = self._celery.amqp.Producer(self._channel(), auto_declare=False)
        self._celery.send_task(
            task,
            arguments,
            queue=queue_name(lane),
            producer=producer,
            retry=False,
            argsrepr="…",
            declare=[],
        )

    def disconnect(self) -> None:
        connection, self._connection = self._connection, None
        if connection is not None:
            connection.collect()

    def _channel(self) -> Any:
        if self._connection is None:
            self._connection = self._celery.connection_for_write(transport_options={"max_retries": 0})
        return self._connection.default_channel
