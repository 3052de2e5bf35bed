"""What happens to real resources, event by event. A story is a list of steps, oldest first.

A step is an event and the resource's state once it and all before it have come.
"""

from datetime import UTC, datetime
from urllib.parse import urlencode

START = 1790000000


def moment(at):
    return datetime.fromtimestamp(START + at, UTC).isoformat()


def stripe(event_type, at, resource="r1", **fields):
    body = {"id": f"evt_{event_type}_{at}", "type": event_type, "created": START + at}
    return body | {"data": {"object": {"id": resource, **fields}}}, event_type


def session(name, at, payment_status, status="complete"):
    return stripe(f"checkout.session.{name}", at, status=status, payment_status=payment_status)


def stripe_events(prefix):
    return lambda name, at, status: (stripe(f"{prefix}.{name}", at, status=status), status)


intent, invoice, refund = map(stripe_events, ("payment_intent", "invoice", "refund"))
subscription, dispute = map(stripe_events, ("customer.subscription", "charge.dispute"))


def paddle(event_type, at, status):
    body = {"event_id": f"evt_{at}", "event_type": event_type, "occurred_at": moment(at)}
    return (body | {"data": {"id": "r1", "status": status}}, event_type), status


def razorpay(event_type, at, status, noun="payment", **others):
    payload = {noun: {"entity": {"id": "r1", "status": status}}}
    payload |= {name: {"entity": entity} for name, entity in others.items()}
    return ({"event": event_type, "created_at": START + at, "payload": payload}, event_type), status


def adyen(code, at, success="true"):
    item = {"eventCode": code, "eventDate": moment(at), "success": success, "amount": {"value": 100}}
    is_first = code == "AUTHORISATION"
    item |= {"pspReference": "r1"} if is_first else {"pspReference": f"P{at}", "originalReference": "r1"}
    return {"notificationItems": [{"NotificationRequestItem": item}]}, code


def shopify(topic, at, status):
    return ({"id": "r1", "financial_status": status, "updated_at": moment(at)}, f"orders/{topic}"), status


def square(at, status):
    data = {"id": "r1", "object": {"payment": {"id": "r1", "status": status}}}
    return (
        {"event_id": f"e{at}", "type": "payment.updated", "created_at": moment(at), "data": data},
        "",
    ), status


def workflow(action, attempt, status):
    run = {"id": "r1", "status": status, "run_attempt": attempt, "updated_at": moment(0)}
    return ({"action": action, "workflow_run": run}, "workflow_run"), status


def sms(status):
    return (urlencode({"MessageSid": "r1", "MessageStatus": status}).encode(), ""), status


def whatsapp(at, status):
    value = {"statuses": [{"id": "r1", "status": status, "timestamp": str(START + at)}]}
    return ({"entry": [{"changes": [{"field": "messages", "value": value}]}]}, ""), status


def xendit_invoice(at, status):
    return ({"id": "r1", "status": status, "updated": moment(at)}, ""), status


def xendit_payment(name, at, status):
    body = {"event": f"payment.{name}", "created": moment(at), "data": {"payment_id": "r1", "status": status}}
    return (body, ""), status


def notice(status, code, transaction="t1", **fields):
    body = {"order_id": "r1", "transaction_id": transaction, "transaction_status": status}
    return body | {"status_code": code, "gross_amount": "150000.00", "fraud_status": "accept"} | fields


def midtrans(status, code, state=None, **fields):
    return (notice(status, code, **fields), ""), state or status


def house(name, at, state=None):
    body = {"spec_version": "2024-06-01", "event_id": f"e{at}", "event_type": f"payment.{name}"}
    return (body | {"resource_id": "r1", "occurred_at": moment(at)}, ""), state or name


# fmt: off
# By provider, lifecycle, plot, and whether the money is there at the end.
STORIES = {
    ("stripe", "checkout_session", "paid by card", True): [(session("completed", 0, "paid"), "paid")],
    ("stripe", "checkout_session", "a bank debit clears", True): [
        (session("completed", 0, "unpaid"), "unpaid"),
        (session("async_payment_succeeded", 0, "paid"), "paid"),
    ],
    ("stripe", "checkout_session", "a bank debit bounces", False): [
        (session("completed", 0, "unpaid"), "unpaid"),
        (session("async_payment_failed", 0, "unpaid"), "failed"),
    ],
    ("stripe", "checkout_session", "a trial is abandoned", False): [
        (session("expired", 0, "no_payment_required", "expired"), "expired"),
    ],
    ("stripe", "checkout_session", "free", False): [
        (session("completed", 0, "no_payment_required"), "no_payment_required"),
    ],
    ("stripe", "payment_intent", "failed, then paid", True): [
        intent("created", 0, "requires_payment_method"), intent("requires_action", 0, "requires_action"),
        intent("payment_failed", 30, "requires_payment_method"), intent("processing", 60, "processing"),
        intent("succeeded", 60, "succeeded"),
    ],
    ("stripe", "payment_intent", "a hold lapses", False): [
        intent("amount_capturable_updated", 0, "requires_capture"), intent("canceled", 9, "canceled"),
    ],
    ("stripe", "invoice", "written off, then paid", True): [
        invoice("created", 0, "draft"), invoice("finalized", 0, "open"), invoice("payment_failed", 1, "open"),
        invoice("marked_uncollectible", 50, "uncollectible"), invoice("paid", 99, "paid"),
    ],
    ("stripe", "invoice", "written off, then voided", False): [
        invoice("marked_uncollectible", 0, "uncollectible"), invoice("voided", 0, "void"),
    ],
    ("stripe", "subscription", "past due, then active", False): [
        subscription("created", 0, "incomplete"), subscription("updated", 0, "active"),
        subscription("updated", 30, "past_due"), subscription("updated", 40, "unpaid"),
        subscription("updated", 50, "active"),
    ],
    ("stripe", "subscription", "paused, resumed, canceled", False): [
        subscription("created", 0, "trialing"), subscription("paused", 9, "paused"),
        subscription("resumed", 20, "active"), subscription("deleted", 20, "canceled"),
    ],
    ("stripe", "refund", "returned by the bank", False): [
        refund("created", 0, "pending"), refund("updated", 0, "succeeded"), refund("failed", 90, "failed"),
    ],
    ("stripe", "dispute", "an inquiry escalates, and is won", False): [
        dispute("created", 0, "warning_needs_response"), dispute("updated", 5, "needs_response"),
        dispute("updated", 9, "under_review"), dispute("closed", 50, "won"),
    ],
    ("stripe", "dispute", "lost, appealed, won", False): [
        dispute("closed", 0, "lost"), dispute("updated", 5, "appeal_needs_response"),
        dispute("updated", 9, "appeal_under_review"), dispute("closed", 50, "won"),
    ],
    ("paddle", "transaction", "past due, then paid", True): [
        paddle("transaction.ready", 0, "ready"), paddle("transaction.billed", 1, "billed"),
        paddle("transaction.past_due", 2, "past_due"), paddle("transaction.paid", 3, "paid"),
        paddle("transaction.completed", 4, "completed"),
    ],
    ("paddle", "subscription", "past due, active, paused, canceled", False): [
        paddle("subscription.trialing", 0, "trialing"), paddle("subscription.past_due", 1, "past_due"),
        paddle("subscription.activated", 2, "active"), paddle("subscription.paused", 3, "paused"),
        paddle("subscription.canceled", 4, "canceled"),
    ],
    ("razorpay", "payment", "failed, captured late, partly refunded", True): [
        razorpay("payment.failed", 0, "failed"), razorpay("payment.authorized", 5, "authorized"),
        razorpay("payment.captured", 5, "captured"),
        razorpay("refund.processed", 9, "captured", refund={"id": "rfnd_1", "status": "processed"}),
    ],
    ("razorpay", "payment", "disputed, refunded", False): [
        razorpay("payment.dispute.created", 0, "captured", dispute={"id": "disp_1", "status": "open"}),
        razorpay("refund.processed", 9, "refunded", refund={"id": "rfnd_1", "status": "processed"}),
    ],
    ("razorpay", "subscription", "halted, then active", False): [
        razorpay(f"subscription.{name}", at, status, "subscription")
        for at, (name, status) in enumerate([
            ("authenticated", "authenticated"), ("activated", "active"), ("pending", "pending"),
            ("halted", "halted"), ("charged", "active"),
        ])
    ],
    ("adyen", "payment", "captured automatically", True): [(adyen("AUTHORISATION", 0), "AUTHORISATION")],
    ("adyen", "payment", "refused", False): [(adyen("AUTHORISATION", 0, "false"), "REFUSED")],
    ("adyen", "payment", "a capture is reversed", False): [
        (adyen("AUTHORISATION", 0), "AUTHORISATION"), (adyen("CAPTURE", 1), "CAPTURE"),
        (adyen("CAPTURE_FAILED", 1), "CAPTURE_FAILED"),
    ],
    ("adyen", "payment", "captured again, and a refund fails", True): [
        (adyen("CAPTURE_FAILED", 0), "CAPTURE_FAILED"), (adyen("CAPTURE", 1), "CAPTURE"),
        (adyen("REFUND", 2, "false"), "CAPTURE"), (adyen("REFUND", 3), "REFUND"),
        (adyen("REFUND_FAILED", 4), "REFUND_FAILED"),
    ],
    ("adyen", "payment", "charged back twice", False): [
        (adyen(code, at), code)
        for at, code in enumerate(["AUTHORISATION", "CHARGEBACK", "CHARGEBACK_REVERSED", "SECOND_CHARGEBACK"])
    ],
    ("shopify", "order", "edited, topped up, partly refunded", True): [
        shopify("create", 0, "authorized"), shopify("paid", 0, "paid"),
        shopify("updated", 5, "partially_paid"), shopify("paid", 6, "paid"),
        shopify("updated", 9, "partially_refunded"),
    ],
    ("shopify", "order", "voided", False): [
        shopify("create", 0, "pending"), shopify("cancelled", 0, "voided"),
    ],
    ("square", "payment", "completed", True): [
        square(0, "PENDING"), square(1, "APPROVED"), square(2, "COMPLETED"),
    ],
    ("github", "workflow_run", "re-run", False): [
        workflow("requested", 1, "queued"), workflow("in_progress", 1, "in_progress"),
        workflow("completed", 1, "completed"), workflow("in_progress", 2, "in_progress"),
        workflow("completed", 2, "completed"),
    ],
    ("twilio", "message", "read", False): [sms(each) for each in ("queued", "sent", "delivered", "read")],
    ("twilio", "message", "undelivered", False): [sms(each) for each in ("accepted", "sent", "undelivered")],
    ("meta", "message", "read", False): [whatsapp(0, "sent"), whatsapp(1, "delivered"), whatsapp(1, "read")],
    ("xendit", "invoice", "paid late", True): [
        xendit_invoice(0, "EXPIRED"), xendit_invoice(1, "PAID"), xendit_invoice(2, "SETTLED"),
    ],
    ("xendit", "payment", "captured", True): [
        xendit_payment("authorization", 0, "AUTHORIZED"), xendit_payment("capture", 1, "SUCCEEDED"),
    ],
    ("midtrans", "payment", "challenged, accepted, partly refunded twice", True): [
        midtrans("capture", "201", "challenge", fraud_status="challenge"), midtrans("capture", "200"),
        midtrans("settlement", "200"), midtrans("partial_refund", "200", refund_amount="10.00"),
        midtrans("partial_refund", "200", refund_amount="25.00"),
    ],
    ("midtrans", "payment", "the bank reverses a settlement", False): [
        midtrans("pending", "201"), midtrans("settlement", "200"), midtrans("deny", "202"),
    ],
    ("midtrans", "payment", "a capture is canceled", False): [
        midtrans("authorize", "201", "challenge", fraud_status="challenge"),
        midtrans("authorize", "200"), midtrans("capture", "200"), midtrans("cancel", "200"),
    ],
    ("generic", "payment", "failed, then paid, partly refunded", True): [
        house("created", 0), house("failed", 1), house("pending", 2), house("succeeded", 3, "paid"),
        house("partially_refunded", 4),
    ],
}
# fmt: on
