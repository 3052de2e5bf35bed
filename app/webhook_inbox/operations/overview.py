"""The whole inbox at a glance: traffic, sources, the queue, destinations, and what is wrong."""

from datetime import datetime

from webhook_inbox.inbox import Inbox
from webhook_inbox.operations import forwards, stats
from webhook_inbox.operations.diagnosis import diagnose
from webhook_inbox.operations.events import Record
from webhook_inbox.operations.refusals import advice
from webhook_inbox.operations.traffic import RECENT_MINUTES, Period, Traffic
from webhook_inbox.providers.source import Source


def overview(inbox: Inbox, period: Period) -> Record:
    configured = inbox.config_without_secrets.sources
    with inbox.database.connect() as connection:
        now = stats.now(connection)
        traffic = Traffic(connection, period, now)
        unfinished = stats.by_source(connection, list(configured))
        processes = stats.processes(connection)
    found = {
        "now": now,
        "period": period,
        "step_seconds": traffic.minutes * 60,
        "times": traffic.times,
        "deliveries": traffic.series("deliveries"),
        "outcomes": traffic.series("outcomes"),
        "forwards": traffic.series("forwards"),
        "acknowledgement_seconds": _quantiles(traffic, "acknowledgement_seconds"),
        "processing_seconds": _quantiles(traffic, "processing_seconds"),
        "forward_seconds": _quantiles(traffic, "forward_seconds"),
        "recent_failed_publishes": traffic.sums("failed_publishes", minutes=2).total(),
        "processes": processes,
        "sources": [_source(name, configured.get(name), traffic) | each for name, each in unfinished.items()],
        "destinations": [_destination(each, traffic) for each in forwards.destinations(inbox)],
        "refusals": _refusals(traffic),
    }
    return {"stages": diagnose(found), **found}


def _quantiles(traffic: Traffic, name: str) -> Record:
    return {"p50": traffic.quantile(name, 0.5), "p99": traffic.quantile(name, 0.99)}


def _source(name: str, source: Source | None, traffic: Traffic) -> Record:
    series = traffic.series("deliveries", name)
    accepted = series.get("accepted", [0] * len(traffic.times))
    return {
        "name": name,
        "provider": source.provider if source else None,
        "keys_expire_at": last_expiry(source) if source else None,
        "accepted": accepted,
        "last_accepted_at": traffic.last_at("deliveries", name, "accepted"),
        "deliveries": dict(traffic.sums("deliveries", name)),
        "recent_deliveries": dict(traffic.sums("deliveries", name, RECENT_MINUTES)),
    }


def _destination(health: Record, traffic: Traffic) -> Record:
    series = traffic.series("forwards", health["destination"])
    return health | {"delivered": series.get("delivered", [0] * len(traffic.times))}


def last_expiry(source: Source) -> datetime | None:
    """When the source's last key expires. None if one of them never does."""
    expiries = [key.expires for key in source.keys]
    return max(filter(None, expiries), default=None) if all(expiries) else None


def _refusals(traffic: Traffic) -> list[Record]:
    found = []
    for source in traffic.sources("refusals"):
        recent = traffic.sums("refusals", source, RECENT_MINUTES)
        for reason, steps in traffic.series("refusals", source).items():
            found.append(
                {
                    "source": source or None,
                    "reason": reason,
                    "count": sum(steps),
                    "recent": recent[reason],
                    "last_at": traffic.last_at("refusals", source, reason),
                    "fix": advice(reason),
                }
            )
    return sorted(found, key=lambda each: (-each["recent"], -each["count"], each["reason"]))
