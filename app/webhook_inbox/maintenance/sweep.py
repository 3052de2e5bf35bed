"""One stage of retention. It walks the deliveries in order of arrival, and meets each only once.

A delivery that it must keep is deferred, and left alone until the earliest time it could expire.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from itertools import accumulate

from sqlalchemy import Connection, Text, bindparam, delete, func, literal, select, tuple_
from sqlalchemy.dialects.postgresql import insert

from webhook_inbox.maintenance import expiry
from webhook_inbox.storage.database import Database, lock_key
from webhook_inbox.storage.sql import Moment, in_ids, insert_json_rows, integers, rows
from webhook_inbox.storage.tables import deferred_prunes, deliveries, events, sweeps

# For one transaction. A single delivery may exceed them, as it did when it was stored.
BATCH_ROWS = 500
_BATCH_BYTES = 8_000_000
# A delivery's ID comes from its web host's clock, before the commit. By this age none is still to appear.
_SETTLED = timedelta(hours=1)

_IDS = bindparam("ids", type_=Text)
_SIZES = select(deliveries.c.id, func.length(deliveries.c.body)).where(in_ids(deliveries.c.id, _IDS))
_FIRST_TOO_MANY = (
    select(events.c.delivery_id)
    .where(in_ids(events.c.delivery_id, _IDS))
    .order_by(events.c.delivery_id)
    .offset(bindparam("most"))
    .limit(1)
)
_HOLD = insert_json_rows(*deferred_prunes.c)


class Sweep:
    def __init__(
        self, database: Database, now: datetime, days: float, *, receipts: bool, dry_run: bool
    ) -> None:
        self._database = database
        self._now = now
        self._cutoff = now - timedelta(days=days)
        self._receipts = receipts
        self._dry_run = dry_run
        self._stage = "receipts" if receipts else "bodies"

    def batches(self) -> Iterator[Counter[str]]:
        """What each transaction removed, until nothing more has expired."""
        seen: set[int] = set()
        for due in self._due_deferred():
            while due:
                ids = self._small_enough(due)
                yield self._prune(ids)
                due = due[len(ids) :]
                if self._dry_run:
                    seen.update(ids)
        reached = 0
        while ids := self._next_deliveries(reached):
            ids = self._small_enough(ids)
            reached = ids[-1]
            # With a horizon of minutes, a deferred one may lie ahead of the stored position too.
            yield self._prune([each for each in ids if each not in seen], reached)

    def _due_deferred(self) -> Iterator[list[int]]:
        order = deferred_prunes.c.since, deferred_prunes.c.delivery_id
        due = select(*order).where(
            deferred_prunes.c.stage == self._stage, deferred_prunes.c.since < self._cutoff
        )
        query = due = due.order_by(*order).limit(BATCH_ROWS)
        while True:
            with self._database.connect() as connection:
                found = connection.execute(query).all()
            if not found:
                return
            yield sorted(row.delivery_id for row in found)
            since, delivery = found[-1]
            query = due.where(tuple_(*order) > tuple_(literal(since, Moment), literal(delivery)))

    def _next_deliveries(self, reached: int) -> list[int]:
        key = events.c.delivery_id if self._receipts else deliveries.c.id
        with self._database.connect() as connection:
            # Another relay may have come further.
            stored = connection.scalar(select(sweeps.c.reached).where(sweeps.c.stage == self._stage))
            ahead = select(key).where(key > max(reached, stored or 0), key < _as_id(self._cutoff))
            return list(dict.fromkeys(connection.scalars(ahead.order_by(key).limit(BATCH_ROWS))))

    def _small_enough(self, ids: list[int]) -> list[int]:
        """As many of these sorted IDs as fit in one transaction, and at least one."""
        listed = {"ids": integers(ids)}
        with self._database.connect() as connection:
            sizes = dict(connection.execute(_SIZES, listed).all())
            too_many = connection.scalar(_FIRST_TOO_MANY, listed | {"most": BATCH_ROWS})
        totals = accumulate(sizes.get(each, 0) for each in ids)
        fitting = sum(total <= _BATCH_BYTES for total in totals)
        return ids[: max(min(fitting, ids.index(too_many) if too_many else fitting), 1)]

    def _prune(self, ids: Sequence[int], reached: int | None = None) -> Counter[str]:
        with self._database.connect() if self._dry_run else self._database.write_briefly() as connection:
            replaying: set[int] = set()
            if not self._dry_run:
                self._database.wait_for_locks(connection, {lock_key("retention")})
                replaying = expiry.lock_bodies(connection, ids)
            needed = expiry.last_needed(connection, ids) | dict.fromkeys(replaying, self._now)
            kept = {each: moment for each, moment in needed.items() if moment >= self._cutoff}
            expired = [each for each in ids if each not in kept]
            removed = expiry.remove(connection, expired, receipts=self._receipts, dry_run=self._dry_run)
            if not self._dry_run:
                self._remember(connection, ids, kept, reached)
        return removed

    def _remember(
        self, connection: Connection, ids: Sequence[int], kept: dict[int, datetime], reached: int | None
    ) -> None:
        ours = (deferred_prunes.c.stage == self._stage) & in_ids(deferred_prunes.c.delivery_id, integers(ids))
        connection.execute(delete(deferred_prunes).where(ours))
        if kept:
            records = [{"stage": self._stage, "delivery_id": each, "since": at} for each, at in kept.items()]
            connection.execute(_HOLD, rows(records))
        if reached is not None:
            reached = min(reached, _as_id(self._now - _SETTLED))
            connection.execute(
                insert(sweeps)
                .values(stage=self._stage, reached=reached)
                .on_conflict_do_update(
                    index_elements=["stage"], set_={"reached": reached}, where=sweeps.c.reached < reached
                )
            )


def _as_id(moment: datetime) -> int:
    return int(moment.timestamp() * 1e9)
