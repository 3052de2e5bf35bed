"""A resource's state, and the events that made it."""

from typing import Any

from sqlalchemy import Connection, Row, select

from webhook_inbox.inbox import Inbox
from webhook_inbox.operations import stored_errors
from webhook_inbox.operations.errors import NotFound
from webhook_inbox.operations.events import RECEIPT, Record, as_receipt
from webhook_inbox.ranks.lifecycle import Lifecycle, RankKey
from webhook_inbox.ranks.order import sort_key
from webhook_inbox.storage.tables import events, resources
from webhook_inbox.text.safety import storable


def resource(inbox: Inbox, source: str, resource_id: str, limit: int = 1000) -> Record:
    """`history` has the newest `limit` events, in arrival order. An attempt's ID finds that attempt alone."""
    source, resource_id = storable(source), storable(resource_id)
    with inbox.database.connect() as connection:
        heads = _heads(connection, source, resources.c.resource_id == resource_id)
        query = select(*RECEIPT, events.c.ranked_at).where(events.c.source == source)
        # The second test repeats the condition of the index.
        is_attempt = (resources.c.resource_attempt == resource_id) & (resources.c.resource_attempt != "")
        if not heads and (heads := _heads(connection, source, is_attempt)):
            query = query.where(events.c.resource_attempt == resource_id)
            resource_id = heads[0].resource_id
        query = query.where(events.c.resource_id == resource_id).order_by(events.c.id.desc()).limit(limit)
        history = [as_receipt(row) for row in connection.execute(query).mappings()][::-1]
    if not heads and not history:
        raise NotFound(f"the source {source!r} has no resource {resource_id!r}")

    configured = inbox.config_without_secrets.sources.get(source)
    lifecycles = configured.lifecycles if configured else {}
    _number_by_rank(history, lifecycles)
    stored_errors.scrub_list(inbox, history)
    ranked = [
        {
            "lifecycle": head.lifecycle,
            "attempt": head.resource_attempt or None,
            "state": head.state,
            "last_event_id": head.event_id,
            "updated_at": head.updated_at,
        }
        for head in sorted(heads, key=lambda head: _prominence(head, lifecycles), reverse=True)
    ]
    leading = ranked[0] if ranked else {"state": None}
    return {"source": source, "resource_id": resource_id, **leading, "ranked": ranked, "history": history}


def _heads(connection: Connection, source: str, condition: Any) -> list[Row[Any]]:
    return list(connection.execute(select(resources).where(resources.c.source == source, condition)))


def _prominence(head: Row[Any], lifecycles: dict[str, Lifecycle]) -> tuple[Any, ...]:
    """Sorts a resource's heads. The first lifecycle's leads, and among payment attempts a paid one."""
    lifecycle = lifecycles.get(head.lifecycle)
    if lifecycle is None:
        return (-len(lifecycles),)
    rank_key = RankKey(head.state, head.sequence, head.ranked_at, head.event_id)
    is_paid = head.state in lifecycle.states_named("@paid")
    return -list(lifecycles).index(head.lifecycle), is_paid, sort_key(lifecycle, rank_key)


def _number_by_rank(history: list[Record], lifecycles: dict[str, Lifecycle]) -> None:
    """`rank` is an event's place in the true order of its lifecycle and attempt, from 1."""
    groups: dict[tuple[str, str], list[Record]] = {}
    for event in history:
        event["rank"] = None
        if event["lifecycle"] in lifecycles:
            groups.setdefault((event["lifecycle"], event["resource_attempt"]), []).append(event)
    for (name, _), group in groups.items():
        keys = [
            sort_key(lifecycles[name], RankKey(e["state"], e["sequence"], e["ranked_at"], e["event_id"]))
            for e in group
        ]
        for rank, index in enumerate(sorted(range(len(group)), key=keys.__getitem__), 1):
            group[index]["rank"] = rank
