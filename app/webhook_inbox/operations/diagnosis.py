"""Follows a delivery's path, and says of each stage whether the fault is there."""

from collections.abc import Iterator
from datetime import timedelta

from webhook_inbox.operations.events import Record
from webhook_inbox.operations.refusals import is_authentication
from webhook_inbox.operations.traffic import RECENT_MINUTES
from webhook_inbox.operations.wording import counted, duration

# A level, and what to tell the operator.
Finding = tuple[str, str]

_LEVELS = ("fault", "warning", "ok", "idle")
_LATELY = f"in the last {RECENT_MINUTES} min"
_SLOW_SECONDS = 60
_KEY_NOTICE = timedelta(days=14)


def diagnose(overview: Record) -> list[Record]:
    """Each stage with its gravest finding first."""
    stages = []
    for name, examine in _STAGES.items():
        findings = sorted(examine(overview), key=lambda finding: _LEVELS.index(finding[0]))
        if findings:
            level = findings[0][0]
            problems = [text for each, text in findings if each in ("fault", "warning")]
            stages.append({"stage": name, "level": level, "findings": problems or [findings[0][1]]})
    return stages


def _providers(overview: Record) -> Iterator[Finding]:
    for each in overview["refusals"]:
        if each["recent"] and each["source"] and not is_authentication(each["reason"]):
            level = "fault" if each["reason"] == "unavailable" else "warning"
            refused = counted(each["recent"], "delivery", "deliveries")
            yield level, f"{each['source']}: {refused} refused as {each['reason']}."
    for source in overview["sources"]:
        # Silence means something only from a source that is seldom silent.
        is_steady = sum(map(bool, source["accepted"])) > len(source["accepted"]) / 2
        if is_steady and not source["recent_deliveries"]:
            yield "warning", f"{source['name']} has sent nothing since {source['last_accepted_at']:%H:%M}."
    if recent := sum(sum(source["recent_deliveries"].values()) for source in overview["sources"]):
        yield "ok", f"{counted(recent, 'delivery', 'deliveries')} {_LATELY}."
    yield "idle", f"Nothing has arrived {_LATELY}."


def _signatures(overview: Record) -> Iterator[Finding]:
    for source in overview["sources"]:
        name, recent = source["name"], source["recent_deliveries"]
        passed = sum(count for result, count in recent.items() if result != "refused")
        failures = [
            each
            for each in overview["refusals"]
            if each["source"] == name and each["recent"] and is_authentication(each["reason"])
        ]
        if failed := sum(each["recent"] for each in failures):
            # Anyone can send a bad signature. It is a fault when few good ones come with them.
            level = "fault" if failed >= max(passed, 3) else "warning"
            yield level, f"{name}: {failed:,} of {failed + passed:,} failed, mostly {failures[0]['reason']}."
        elif passed:
            yield "ok", "Every recent delivery was authentic."
        if (expiry := source["keys_expire_at"]) and (left := expiry - overview["now"]) < _KEY_NOTICE:
            if left > timedelta(0):
                yield "warning", f"{name}: its last key expires in {duration(left.total_seconds())}."
            else:
                yield "fault", f"{name}: all its keys have expired."
    yield "idle", f"Nothing to verify {_LATELY}."


def _queue(overview: Record) -> Iterator[Finding]:
    if missing := [role for role in ("relay", "worker") if not overview["processes"][role]]:
        yield "fault", f"No {' and no '.join(missing)} is running."
    if overview["recent_failed_publishes"]:
        yield "fault", "The relay can't publish. Is Redis up?"
    for source in overview["sources"]:
        name, waiting = source["name"], counted(source["events"]["received"], "event")
        if source["paused"]:
            yield "warning", f"{name} is paused, with {waiting} waiting."
        elif (waited := source["oldest_untried_seconds"]) > _SLOW_SECONDS:
            yield _lateness(waited), f"{name}: {waiting} waiting, the oldest for {duration(waited)}."
    yield "ok", "Workers are keeping up."


def _handlers(overview: Record) -> Iterator[Finding]:
    for status, level, what in (
        ("dead", "fault", "dead"),
        ("failed", "warning", "being retried"),
        ("quarantined", "warning", "quarantined"),
    ):
        if count := sum(source["events"][status] for source in overview["sources"]):
            yield level, f"{counted(count, 'event')} {what}."
    yield "ok", "Nothing is failing."


def _destinations(overview: Record) -> Iterator[Finding]:
    for each in overview["destinations"]:
        name, waiting = each["destination"], _backlog(each)
        if finding := blocker(each):
            yield finding
        elif each["failed"]:
            yield "warning", f"{name}: {counted(each['failed'], _noun(each))} being retried."
        elif (waited := each["oldest_waiting_seconds"]) > _SLOW_SECONDS:
            yield _lateness(waited), f"{name}: {waiting}, the oldest for {duration(waited)}."
        if each["dead"]:
            yield "fault", f"{name}: {counted(each['dead'], _noun(each))} dead."
        yield "ok", "All are keeping up."


def blocker(destination: Record) -> Finding | None:
    """What holds back all of a destination's forwards."""
    name, waiting = destination["destination"], _backlog(destination)
    if destination["paused"]:
        return "warning", f"{name} is paused, with {waiting}."
    if destination["breaker"] != "closed":
        return "fault", f"{name} is down: its breaker is {destination['breaker']}, with {waiting}."
    if destination["held_until"]:
        return "warning", f"{name} has asked us to wait (HTTP 429), with {waiting}."
    return None


def _backlog(destination: Record) -> str:
    return f"{counted(destination['waiting'] + destination['failed'], _noun(destination))} waiting"


def _noun(destination: Record) -> str:
    return "call" if destination["call"] else "forward"


def _lateness(seconds: float) -> str:
    return "fault" if seconds > 5 * _SLOW_SECONDS else "warning"


_STAGES = {
    "providers": _providers,
    "signatures": _signatures,
    "queue": _queue,
    "handlers": _handlers,
    "destinations": _destinations,
}
