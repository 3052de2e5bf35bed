"""An outbox row's life: due, published by the relay, claimed by a worker, then finished or due again.

Publishing and claiming each only push the due time on. So a lost message or a dead worker needs no
rescue: the row falls due, and is published again.
"""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import (
    BigInteger,
    ColumnElement,
    Connection,
    Double,
    Integer,
    Row,
    Select,
    Text,
    bindparam,
    case,
    column,
    delete,
    exists,
    func,
    literal,
    select,
    true,
    union_all,
    update,
)

from webhook_inbox.storage.sql import (
    NOW,
    Writes,
    after,
    in_ids,
    insert_json_rows,
    integers,
    json_rows,
    one_of,
    row_address,
    rows,
)
from webhook_inbox.storage.tables import Lane, names, outbox, pauses

# How long a message may take to reach a worker before it is taken for lost.
PUBLISH_LEASE = 10
# How long a worker may keep an event that it isn't running. One that is running is locked instead.
CLAIM_LEASE = 1.5

_ADDRESS = row_address(outbox.c.event)
_LISTED = in_ids(outbox.c.event, bindparam("events", type_=Text)) & (outbox.c.destination == bindparam("to"))
_MINE = _LISTED & (outbox.c.claim == bindparam("token"))
_UNPAUSED = outbox.c.channel.not_in(select(pauses.c.channel))


def listing(events: Sequence[int], destination: str = "", **others: Any) -> dict[str, Any]:
    """The parameters of a statement about these events' rows."""
    return {"events": integers(events), "to": destination, **others}


_ADD = insert_json_rows(outbox.c.event, outbox.c.channel, queued_at=NOW, due_at=NOW)


def add(connection: Connection, sources_by_event: dict[int, str]) -> None:
    connection.execute(
        _ADD, rows([{"event": event, "channel": name} for event, name in sources_by_event.items()])
    )


_REQUEUE = insert_json_rows(
    outbox.c.event, outbox.c.channel, outbox.c.replay, outbox.c.force, queued_at=NOW, due_at=NOW
)
_REQUEUE = _REQUEUE.on_conflict_do_update(
    index_elements=list(outbox.primary_key),
    set_={each.name: _REQUEUE.excluded[each.name] for each in outbox.c if not each.primary_key}
    | {"force": outbox.c.force | _REQUEUE.excluded.force},
)


def requeue(connection: Connection, sources_by_event: dict[int, str], force: bool) -> None:
    """Queues events for a replay. A row that is there already starts afresh, once no worker runs it."""
    records = [
        {"event": event, "channel": name, "replay": True, "force": force}
        for event, name in sources_by_event.items()
    ]
    connection.execute(_REQUEUE, rows(records))


def _select_channels() -> Any:
    """Hops along the index from each channel to the next, whatever the backlog.

    It has no join and compares no tuples: with either, one of the databases reads every row.
    """

    def least(value: ColumnElement[Any], lane: ColumnElement[str], *conditions: ColumnElement[bool]) -> Any:
        matching = select(value).where(outbox.c.lane == lane, *conditions).correlate_except(outbox)
        return matching.order_by(value).limit(1).scalar_subquery()

    channel = outbox.c.channel
    lanes = union_all(*(select(literal(lane.value).label("lane")) for lane in Lane)).subquery("lanes")
    heads = select(lanes.c.lane, least(channel, lanes.c.lane).label("channel")).cte("heads", recursive=True)
    following = select(heads.c.lane, least(channel, heads.c.lane, channel > heads.c.channel))
    heads = heads.union_all(following.where(heads.c.channel.is_not(None)))
    return select(heads, least(outbox.c.due_at, heads.c.lane, channel == heads.c.channel), NOW).where(
        heads.c.channel.is_not(None), heads.c.channel.not_in(select(pauses.c.channel))
    )


_CHANNELS = _select_channels()


def channels(connection: Connection) -> list[tuple[Lane, str, float]]:
    """Each unpaused channel that has rows, with the seconds until one is due."""
    return [
        (Lane(lane), channel, (due_at - now).total_seconds())
        for lane, channel, due_at, now in connection.execute(_CHANNELS)
    ]


def _at_addresses(chosen: Select[Any]) -> ColumnElement[bool]:
    return one_of(_ADDRESS, chosen.correlate(None).scalar_subquery())


def _update_lease(is_postgresql: bool) -> Any:
    most, wanted = bindparam("most", type_=Integer), json_rows(outbox.c.channel)
    due = (
        select(_ADDRESS.label("address"))
        .where(outbox.c.lane == bindparam("in_lane"), outbox.c.due_at <= NOW)
        .order_by(outbox.c.channel, outbox.c.due_at, outbox.c.event)
        .limit(most)
        .with_for_update(skip_locked=True)
    )
    if is_postgresql:
        # Given a list of channels, it would read through the backlogs of all those that sort before them.
        each = due.where(outbox.c.channel == wanted.c.channel).lateral()
        due = select(each).join_from(wanted, each, true()).limit(most)
    else:
        due = due.where(outbox.c.channel.in_(select(wanted)))
    # A worker died or is stuck on one event of this message. Sent one to a message, it harms no other.
    was_claimed = outbox.c.claim.is_not(None) & (outbox.c.lane == Lane.BATCH)
    return (
        update(outbox)
        .where(_at_addresses(due))
        .values(
            due_at=after(PUBLISH_LEASE),
            published=True,
            lane=case((was_claimed, Lane.SOLO), else_=outbox.c.lane),
        )
        .returning(outbox.c.event, outbox.c.destination, outbox.c.lane, outbox.c.channel)
    )


_LEASES = {"postgresql": _update_lease(True), "sqlite": _update_lease(False)}


def lease(connection: Connection, lane: Lane, channels: Sequence[str], most: int) -> Sequence[Row[Any]]:
    """The earliest due rows of the first of these sorted channels, then of the next, up to `most`."""
    parameters = {"in_lane": lane, "most": most, **rows([{"channel": name} for name in channels])}
    return connection.execute(_LEASES[connection.dialect.name], parameters).all()


_IN_FLIGHT = select(func.count()).where(
    outbox.c.lane == bindparam("in_lane"),
    outbox.c.channel == bindparam("in_channel"),
    outbox.c.due_at > NOW,
    outbox.c.due_at <= after(bindparam("horizon")),
    outbox.c.published | outbox.c.claim.is_not(None),
)


def in_flight(connection: Connection, lane: Lane, channel: str, horizon: float) -> int:
    """Rows under a lease or a claim, none of which lasts over `horizon` seconds."""
    parameters = {"in_lane": lane, "in_channel": channel, "horizon": horizon}
    return connection.execute(_IN_FLIGHT, parameters).scalar_one()


_CLAIMED = [outbox.c[name] for name in ("event", "lane", "failures", "crashes", "replay", "force")]
# After a rename, a worker with the old names would find no marks, and repeat effects.
_IS_UP_TO_DATE = ~exists().where(names.c.id == 1, names.c.generation > bindparam("generation"))
_OFFERED = (
    select(_ADDRESS)
    .where(_LISTED, outbox.c.published, _UNPAUSED, _IS_UP_TO_DATE)
    .with_for_update(skip_locked=True)
)
_CLAIM = (
    update(outbox)
    .where(_at_addresses(_OFFERED))
    .values(
        published=False,
        claim=bindparam("token"),
        due_at=after(bindparam("seconds")),
        # A dead process can't count its own death. So it is counted now, and a survivor takes it back.
        crashes=outbox.c.crashes + case((outbox.c.lane == Lane.SOLO, 1), else_=0),
    )
    .returning(*_CLAIMED)
)


def claim(
    connection: Connection,
    events: Sequence[int],
    token: int,
    destination: str = "",
    seconds: float = CLAIM_LEASE,
    generation: int = 0,
) -> Sequence[Row[Any]]:
    """Takes those of a message's rows that are still on offer. A repeated message finds none."""
    parameters = listing(events, destination, token=token, seconds=seconds, generation=generation)
    return connection.execute(_CLAIM, parameters).all()


_ON_OFFER = select(_ADDRESS).where(_LISTED, outbox.c.published).with_for_update(skip_locked=True)
_DECLINE = update(outbox).where(_at_addresses(_ON_OFFER)).values(published=False, due_at=outbox.c.queued_at)


def decline(connection: Connection, events: Sequence[int], destination: str = "") -> None:
    """Makes a message's rows due again, for another worker."""
    connection.execute(_DECLINE, listing(events, destination))


LOCK = select(outbox.c.event).where(_MINE).with_for_update(skip_locked=True)


def lock(connection: Connection, events: Sequence[int], token: int, destination: str = "") -> set[int]:
    """Locks and returns the events still under this claim. The relay skips a locked row."""
    return set(connection.scalars(LOCK, listing(events, destination, token=token)))


def wait_for_lock(connection: Connection, event: int, token: int) -> bool:
    """As `lock`, but waits out the relay, which may be publishing a row whose lease has run out."""
    return bool(connection.execute(LOCK.with_for_update(), listing([event], token=token)).first())


_RENEW = update(outbox).where(_MINE, ~outbox.c.published).values(due_at=after(CLAIM_LEASE))


def renew(connection: Connection, events: Sequence[int], token: int) -> Sequence[Row[Any]]:
    """Returns the claims that still hold, as they are now."""
    return connection.execute(_RENEW.returning(*_CLAIMED), listing(events, token=token)).all()


_FINISH = delete(outbox).where(_MINE)


def finish(connection: Connection | Writes, events: Sequence[int], token: int, destination: str = "") -> None:
    connection.execute(_FINISH, listing(events, destination, token=token))


_RETRIES = json_rows(
    outbox.c.event, outbox.c.destination, outbox.c.lane, outbox.c.failures, column("delay", Double())
)
_RETRY = (
    update(outbox)
    .where(
        # Implied by the join, but this bounds what any plan reads.
        in_ids(outbox.c.event, bindparam("events", type_=Text)),
        outbox.c.event == _RETRIES.c.event,
        outbox.c.destination == _RETRIES.c.destination,
        outbox.c.claim == bindparam("token", type_=BigInteger),
    )
    .values(
        lane=_RETRIES.c.lane,
        failures=_RETRIES.c.failures,
        due_at=after(_RETRIES.c.delay),
        published=False,
        claim=None,
        crashes=0,
    )
)


def retry(connection: Connection | Writes, retries: Sequence[dict[str, Any]], token: int) -> None:
    """Schedules retries. Each has its `event`, `destination`, new `lane` and `failures`, and `delay`."""
    listed = integers([each["event"] for each in retries])
    connection.execute(_RETRY, rows(retries) | {"token": token, "events": listed})


_HAND_BACK = update(outbox).where(_MINE).values(published=False, claim=None, lane=bindparam("to_lane"))
_HAND_BACK_FOR_LATER = _HAND_BACK.values(due_at=after(bindparam("delay")))
# To their old places in the queue, and not behind a whole backlog.
_HAND_BACK_FOR_NOW = _HAND_BACK.values(due_at=outbox.c.queued_at)


def hand_back(
    connection: Connection, events: Sequence[int], token: int, lane: Lane, delay: float, destination: str = ""
) -> None:
    """Gives up a claim at no cost to the rows' attempts."""
    statement = _HAND_BACK_FOR_LATER if delay else _HAND_BACK_FOR_NOW
    connection.execute(statement, listing(events, destination, token=token, to_lane=lane, delay=delay))


_SURVIVED = update(outbox).where(_LISTED, outbox.c.crashes > 0).values(crashes=outbox.c.crashes - 1)


def uncount_crash(connection: Connection, events: Sequence[int]) -> None:
    connection.execute(_SURVIVED, listing(events))
