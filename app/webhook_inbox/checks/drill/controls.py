"""The controls. Each tries one thing that must not work, or must work once, and says what it saw."""

from collections.abc import Callable
from datetime import timedelta

from msgspec.structs import replace

from webhook_inbox.checks.drill.harness import Harness, PostResult, throwaway
from webhook_inbox.checks.drill.sender import ACTIVE, RESOURCE, RETIRING, UNKNOWN
from webhook_inbox.checks.finding import CheckResult, Finding
from webhook_inbox.config.errors import ConfigError
from webhook_inbox.inbox import Inbox
from webhook_inbox.operations.errors import Impossible, NotFound
from webhook_inbox.providers.delivery import RefusalReason
from webhook_inbox.storage.database import describe
from webhook_inbox.storage.tables import Reason, Status
from webhook_inbox.text.schema import suggest

# Whether it held, or None if the scheme gives nothing to try; and the evidence.
Outcome = tuple[bool | None, str]

_RESULTS = {True: CheckResult.PASS, False: CheckResult.FAIL, None: CheckResult.SKIP}


def run_drill(inbox: Inbox, name: str) -> list[Finding]:
    try:
        # Only for their kind: one scheme takes either a secret or a public key.
        sources = inbox.config.sources
    except ConfigError:
        sources = inbox.config_without_secrets.sources
    if name not in sources:
        raise NotFound(f"no source is named {name!r}. {suggest(name, sources)}")
    try:
        with throwaway(sources[name]) as harness:
            return [_run(harness, title, control) for title, control in CONTROLS.items()]
    except ValueError as error:
        raise Impossible(
            f"can't make up a delivery for {name}. Its provider needs a `sample` that it can sign ({error})"
        ) from None


def _run(harness: Harness, title: str, control: Callable[[Harness], Outcome]) -> Finding:
    harness.reset()
    try:
        held, evidence = control(harness)
    except Exception as error:
        held, evidence = False, f"it could not be tried: {describe(error)}"
    return Finding(title, _RESULTS[held], evidence)


def _refused(*answers: PostResult) -> bool:
    return all(answer.status == 401 and answer.left_nothing for answer in answers)


def _accepted(*answers: PostResult) -> bool:
    return all(answer.is_success and answer.events and answer.messages for answer in answers)


def _stored(*answers: PostResult) -> str:
    if all(answer.left_nothing for answer in answers):
        return "nothing stored"
    return f"rows: {sum(each.events for each in answers)}, queued: {sum(each.messages for each in answers)}"


def _genuine(harness: Harness) -> Outcome:
    """Without this, a source that refused everything would pass most of the rest."""
    answer = harness.post(harness.sender.event().delivery)
    harness.work()
    statuses = harness.receipts("status")
    held = _accepted(answer) and set(statuses) == {Status.PROCESSED}
    errors = "".join(f" ({error})" for error in harness.receipts("last_error") if error)
    return held, f"{answer}; {', '.join(statuses) or 'nothing stored'}{errors}"


def _changed_body(harness: Harness) -> Outcome:
    signature = harness.source.profile.signature
    if signature and not signature.covers("body"):
        return None, "the scheme sends a token and signs no body, so only TLS protects it"
    delivery = harness.sender.event().delivery
    body, at = delivery.body, len(delivery.body) // 2
    what, edited = "one byte", body[:at] + bytes([body[at] ^ 1]) + body[at + 1 :]
    if harness.source.scheme.signs_fields:
        what, edited = "a signed field", body.replace(RESOURCE.encode(), RESOURCE.capitalize().encode())
    changed, broken = (harness.post(replace(delivery, body=each)) for each in (edited, b"!" + body[1:]))
    return _refused(changed, broken), f"{what}: {changed}; the syntax: {broken}; {_stored(changed, broken)}"


def _stale_timestamp(harness: Harness) -> Outcome:
    if not harness.source.scheme.signs_time:
        return None, "the scheme signs no time, so receipts are kept for good instead"
    tolerance = harness.source.tolerance
    outside, inside = max(2 * tolerance, tolerance + 5), max(min(0.8 * tolerance, tolerance - 5), 0)
    old, ahead, *fresh = (
        harness.post(harness.sender.event(age=age).delivery) for age in (outside, -outside, inside, -inside)
    )
    is_reviewed = harness.source.settings.late == "review"
    is_stopped = old.reason == Reason.LATE and not old.messages if is_reviewed else _refused(old)
    return (
        is_stopped and _refused(ahead) and _accepted(*fresh),
        f"{outside:g} s old: {old}; ahead: {ahead}; {_stored(old, ahead)}. "
        f"{inside:g} s old: {fresh[0]}; ahead: {fresh[1]}",
    )


def _repeated_delivery(harness: Harness) -> Outcome:
    delivery, repeats = harness.sender.event().delivery, []
    first = harness.post(delivery)
    harness.interruptions.append(lambda: repeats.append(harness.post(delivery)))
    harness.work()
    repeats.append(harness.post(delivery))
    harness.work()
    effects = harness.effects("event")
    are_duplicates = [each.is_success and each.left_nothing for each in repeats] == [True, True]
    return (
        _accepted(first) and are_duplicates and effects == first.events,
        f"{first}; during its handler: {repeats[0]}; after: {repeats[-1]}; "
        f"rows: {len(harness.receipts('id'))}, effects: {effects}",
    )


def _same_state_twice(harness: Harness) -> Outcome:
    answers = [harness.post(harness.sender.event(resource=RESOURCE).delivery) for _ in range(2)]
    harness.work()
    states = harness.receipts("state")
    if states and not any(states):
        return None, "no lifecycle of the source ranks the provider's sample event"
    transitions, firsts = harness.effects("transition"), harness.effects("first")
    return (
        all(each.is_success for each in answers) and all(states) and (transitions, firsts) == (1, 1),
        f"{answers[0]}, {answers[1]}; "
        f"rows: {len(states)}, transitions: {transitions}, first effects: {firsts}",
    )


def _swapped_id(harness: Harness) -> Outcome:
    sent, source = harness.sender.event(), harness.source
    delivery, other = sent.delivery, sent.event_id.replace("event", "other")
    if sent.event_id in delivery.headers.values():
        headers = {name: value.replace(sent.event_id, other) for name, value in delivery.headers.items()}
        forged = replace(delivery, headers=headers)
    elif source.signs_id or source.scheme.signs_fields:
        # Where the body has no ID of its own, the resource is a part of the event's.
        name = sent.event_id if sent.event_id.encode() in delivery.body else RESOURCE
        forged = replace(delivery, body=delivery.body.replace(name.encode(), other.encode(), 1))
        if forged == delivery:
            return None, "the provider's sample has no ID to swap"
    else:
        return None, "the scheme signs neither the ID nor the body, so only TLS protects them"
    genuine, answer = harness.post(delivery), harness.post(forged)
    harness.work()
    if answer.messages and source.scheme.signs_fields and not source.signs_id:
        return None, f"{answer}, and it ran: the scheme signs only other fields. Confirm events by status_api"
    # An ID that isn't signed can't be refused, but the same content under it must not run again.
    is_stopped = _refused(answer) if source.signs_id else not answer.messages
    unparsed = (
        " before parsing"
        if answer.reason == RefusalReason.BAD_SIGNATURE and not source.scheme.signs_fields
        else ""
    )
    effects = harness.effects("event")
    return (
        _accepted(genuine) and is_stopped and effects == genuine.events,
        f"{answer}{unparsed}; {_stored(answer)}; effects: {effects}",
    )


def _key_rotation(harness: Harness) -> Outcome:
    active, retiring, unknown = (
        harness.post(harness.sender.event(key=key).delivery) for key in (ACTIVE, RETIRING, UNKNOWN)
    )
    harness.serve(harness.sender.source(retiring_in=timedelta(seconds=-1)))
    expired = harness.post(harness.sender.event(key=RETIRING).delivery)
    recorded = list(dict.fromkeys(harness.receipts("key_id")))
    return (
        _accepted(active, retiring) and _refused(expired, unknown) and recorded == [ACTIVE, RETIRING],
        f"active: {active}; retiring: {retiring}; once expired: {expired}; unknown: {unknown}; "
        f"receipts name: {', '.join(recorded)}",
    )


def _wrong_source(harness: Harness) -> Outcome:
    shares_key = harness.source.scheme.signs_route
    neighbour = harness.sender.neighbour(shares_key=shares_key)
    harness.serve(neighbour)
    answer = harness.post(harness.sender.event().delivery, to=neighbour)
    case = "even with the same key" if shares_key else "with its own key, as the route isn't signed"
    return _refused(answer), f"{case}: {answer}; {_stored(answer)}"


def _failed_insert(harness: Harness) -> Outcome:
    delivery = harness.sender.event().delivery
    # The last of a delivery's writes, so that the others must be undone.
    harness.sql(
        "CREATE TRIGGER failing BEFORE INSERT ON webhook_outbox BEGIN SELECT RAISE(ABORT, 'drill'); END"
    )
    failed = harness.post(delivery)
    harness.sql("DROP TRIGGER failing")
    again = harness.post(delivery)
    held = failed.status == 503 and failed.left_nothing and _accepted(again)
    return held, f"{failed}; {_stored(failed)}; sent again: {again}"


def _failed_handler(harness: Harness) -> Outcome:
    def fail() -> None:
        raise RuntimeError("the drill fails this handler")

    harness.post(harness.sender.event().delivery)
    harness.interruptions.append(fail)
    seen = []
    for _ in range(2):
        harness.work()
        statuses = harness.receipts("status")
        # A batch's other events are not meant to fail.
        seen.append((statuses[0], harness.effects("event") - statuses[1:].count(Status.PROCESSED)))
    return (
        seen == [(Status.FAILED, 0), (Status.PROCESSED, 1)],
        "; retried: ".join(f"{status}, effects: {effects}" for status, effects in seen),
    )


def _quiet_log(harness: Harness) -> Outcome:
    delivery = harness.sender.event().delivery
    harness.post(delivery)
    harness.work()
    signatures = [value for name, value in delivery.headers.items() if "sig" in name and len(value) > 20]
    private = [*harness.sender.secrets, *signatures, delivery.body.decode()]
    logged = harness.logged().decode().replace('\\"', '"')
    leaks = sum(each in logged for each in private)
    return (
        not leaks,
        f"keys, signatures and bodies found in the drill's {logged.count(chr(10))} lines: {leaks}",
    )


CONTROLS: dict[str, Callable[[Harness], Outcome]] = {
    "a genuine delivery runs": _genuine,
    "a changed body is refused": _changed_body,
    "a stale timestamp is stopped": _stale_timestamp,
    "a repeat has no effect": _repeated_delivery,
    "a state is entered once": _same_state_twice,
    "a swapped ID gains nothing": _swapped_id,
    "only current keys pass": _key_rotation,
    "another source refuses it": _wrong_source,
    "a failed insert is not acknowledged": _failed_insert,
    "a failed handler is undone": _failed_handler,
    "the log holds nothing private": _quiet_log,
}
