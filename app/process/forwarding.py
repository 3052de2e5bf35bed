"""Records, in the events' own transaction, what their handlers with `forward` are to send."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection, tuple_

from app.forward import chains
from app.process.results import Result
from app.storage.database import Database
from app.storage.sql import among, integers
from app.storage.tables import ForwardStatus, forwards


def write(database: Database, connection: Connection, results: Sequence[Result]) -> bool:
    """Returns whether the relay has anything new to publish."""
    records, touched, replayed = [], set(), []
    for result in results:
        job = result.job
        if result.is_done and (names := [each.name for each in job.handlers if each.function is None]):
            chain = chains.chain_of(job.resource_id, job.event.id)
            records += [_record(result, name, chain) for name in names if name in result.handlers]
            touched |= {(name, chain) for name in names if job.replay or name in result.handlers}
            replayed += [job.event.id] * job.replay
    if not touched:
        return False
    chains.lock(database, connection, touched)
    if replayed:
        _make_way(connection, records, replayed, touched)
    chains.add(connection, records)
    chains.advance(connection, touched)
    return True


def _make_way(
    connection: Connection, records: list[dict[str, Any]], replayed: list[int], touched: set[chains.Chain]
) -> None:
    """Sees to the forwards that replayed events have already."""
    key = tuple_(forwards.c.event, forwards.c.destination)
    theirs = among(forwards.c.event, integers(replayed))
    chosen = {(record["event"], record["destination"]): record.get("outcome") for record in records}
    # The resource's greatest event goes as it stands now, since the rank table may have changed.
    greatest = [each for each, outcome in chosen.items() if outcome not in (None, "stale")]
    chains.forget(connection, theirs & key.in_(greatest))
    # A dead forward is a handler that has not succeeded. One that has is chosen only by --force.
    chains.requeue(
        connection,
        theirs
        & tuple_(forwards.c.destination, forwards.c.chain).in_(touched)
        & ((forwards.c.status == ForwardStatus.DEAD) | key.in_(list(chosen))),
    )


def _record(result: Result, destination: str, chain: str) -> dict[str, Any]:
    record = {"event": result.job.event.id, "destination": destination, "chain": chain, "superseded": False}
    if standing := result.standing:
        record |= {
            "outcome": standing.outcome,
            "previous_state": standing.previous_state,
            "state": standing.head.state,
        }
    return record
