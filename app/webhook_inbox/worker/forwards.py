"""Records, in the events' own transaction, their forwards and `after_commit` handlers."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection, tuple_

from webhook_inbox.forwarding import chains
from webhook_inbox.storage.database import Database
from webhook_inbox.storage.sql import in_ids, integers
from webhook_inbox.storage.tables import ForwardStatus, forwards
from webhook_inbox.storage.transactions.connection import WorkerConnection
from webhook_inbox.worker.results import Result


def write(database: Database, transaction: WorkerConnection, results: Sequence[Result]) -> bool:
    """Returns whether the relay has anything new to publish."""
    records, touched, replayed = [], set(), []
    for result in results:
        job = result.job
        if result.is_done and (
            names := [each.name for each in job.handlers if not each.settings.is_in_transaction]
        ):
            chain = chains.chain_of(job.resource_id, job.event.id)
            records += [_record(result, name, chain) for name in names if name in result.handlers]
            touched |= {(name, chain) for name in names if job.replay or name in result.handlers}
            replayed += [job.event.id] * job.replay
    if not touched:
        return False
    connection = transaction.after_handlers()
    chains.lock(database, connection, touched)
    if replayed:
        _requeue_replayed(connection, records, replayed, touched)
    chains.add(connection, records)
    chains.advance(connection, touched)
    return True


def _requeue_replayed(
    connection: Connection, records: list[dict[str, Any]], replayed: list[int], touched: set[chains.Chain]
) -> None:
    """Queues a replayed event's existing forwards again."""
    key = tuple_(forwards.c.event, forwards.c.destination)
    theirs = in_ids(forwards.c.event, integers(replayed))
    chosen = {(record["event"], record["destination"]): record.get("outcome") for record in records}
    # The resource's greatest event goes as it stands now, since the rank table may have changed.
    greatest = [each for each, outcome in chosen.items() if outcome not in (None, "stale")]
    forgotten = chains.forget(connection, theirs & key.in_(greatest))
    first_names = {(row.event, row.destination): row.first_names for row in forgotten}
    for record in records:
        record["first_names"] = first_names.get((record["event"], record["destination"]))
    # A dead forward is a handler that has not succeeded. One that has is chosen only by --force.
    chains.requeue(
        connection,
        theirs
        & tuple_(forwards.c.destination, forwards.c.chain).in_(touched)
        & ((forwards.c.status == ForwardStatus.DEAD) | key.in_(list(chosen))),
    )


def _record(result: Result, destination: str, chain: str) -> dict[str, Any]:
    record = {"event": result.job.event.id, "destination": destination, "chain": chain, "superseded": False}
    if rank := result.rank:
        record |= {
            "outcome": rank.outcome,
            "previous_state": rank.previous_state,
            "state": rank.head.state,
        }
    return record
