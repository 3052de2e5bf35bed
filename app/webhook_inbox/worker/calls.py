"""Calls one event's handlers, each within its time limit."""

from collections.abc import Iterator, Sequence
from contextvars import copy_context
from functools import partial

from msgspec import Struct

from webhook_inbox.integrations.application import Application, Callback
from webhook_inbox.storage.transactions.connection import WorkerConnection
from webhook_inbox.storage.transactions.handling import HandlerTransaction
from webhook_inbox.telemetry import tracing
from webhook_inbox.text.documents import copy_json
from webhook_inbox.worker.event import Event
from webhook_inbox.worker.handlers import Handler
from webhook_inbox.worker.jobs import Job
from webhook_inbox.worker.ranking import RankResult
from webhook_inbox.worker.watchdog import Watchdog

# What a handler has left to run after the commit, as with Django's `on_commit`.
Callbacks = list[tuple[Handler, Callback]]


class DatabaseLost(Exception):
    """The database failed, which is no fault of the event's."""


class Failure(Struct):
    handler: Handler
    error: BaseException


class Caller:
    def __init__(self, application: Application) -> None:
        self._application = application
        self._watchdog = Watchdog()

    def call(
        self, handlers: Sequence[Handler], job: Job, rank: RankResult | None, connection: WorkerConnection
    ) -> Callbacks | Failure:
        """Calls the handlers in order. After a Failure, the caller must roll back. Raises DatabaseLost."""
        callbacks: Callbacks = []
        with HandlerTransaction(connection) as transaction:
            for handler in handlers:
                event = _event(job, rank, is_last_use=handler is handlers[-1] and job.event.position is None)
                try:
                    callbacks += [(handler, each) for each in self._call(handler, event, transaction)]
                except BaseException as error:
                    if self._watchdog.database_stalled or transaction.saw_outage or connection.is_lost:
                        raise DatabaseLost("the database failed while a handler ran") from error
                    return self._failure(handler, error)
        return callbacks

    def _call(self, handler: Handler, event: Event, transaction: HandlerTransaction) -> Sequence[Callback]:
        assert handler.function
        connection = transaction.connection
        call = partial(handler.function, event)
        with tracing.span(f"handler {handler.name}"):
            # A context variable that it sets, such as a tenant or Django's time zone, ends with it.
            run = partial(copy_context().run, self._application.run_handler, call, connection.for_handlers())
            callbacks = self._watchdog.call(handler.settings.timeout, run, connection.interrupt)
            transaction.check()
        return callbacks

    def call_back(self, callbacks: Callbacks) -> Iterator[Failure]:
        """Runs `on_commit` callbacks, and yields those that fail."""
        for handler, callback in callbacks:
            try:
                with self._application.context():
                    self._watchdog.call(handler.settings.timeout, partial(copy_context().run, callback))
            except BaseException as error:
                yield self._failure(handler, error)

    def _failure(self, handler: Handler, error: BaseException) -> Failure:
        if not self._watchdog.fired:
            return Failure(handler, error)
        limit = f"{handler.name} ran past its time limit of {handler.settings.timeout:g} s"
        return Failure(handler, TimeoutError(limit).with_traceback(error.__traceback__))


def _event(job: Job, rank: RankResult | None, *, is_last_use: bool) -> Event:
    """A handler may change its payload, so it gets a copy unless nothing else will read it."""
    assert job.body
    stored = job.event
    return Event(
        source=stored.source,
        id=stored.event_id,
        type=stored.event_type,
        resource_id=job.resource_id,
        occurred_at=(job.ranked and job.ranked.rank_key.occurred_at) or stored.occurred_at,
        received_at=stored.received_at,
        payload=job.payload if is_last_use else copy_json(job.payload),
        raw=job.body.raw,
        headers=dict(job.body.headers),
        attempt=job.failures + 1,
        lifecycle=job.lifecycle_name,
        outcome=rank.outcome if rank else None,
        ambiguous=rank is not None and rank.decided_by == "id",
        previous_state=rank.previous_state if rank else None,
        state=rank.head.state if rank else None,
    )
