"""The forms that change something: logging in and out, replay, discard, pause and resume."""

from typing import Any

from flask import current_app, g, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import TooManyRequests
from werkzeug.wrappers import Response

from webhook_inbox.admin import access, inputs
from webhook_inbox.admin.admin_limits import inbox
from webhook_inbox.admin.dashboard.pages import EVENT, blueprint
from webhook_inbox.operations import actions, events, forwards, queue
from webhook_inbox.operations.kinds import Verb

_BULK = "/<any(event, forward):noun>s/<any(replay, discard):verb>"
_MOST_PREVIEWED = 20_000
# The cookie holds only a key, so that nobody can put words on a page.
_NOTICE_COOKIE = "inbox_notice"
_NOTICES = {
    "replayed": "Queued for replay.",
    "waiting": "It was waiting for a worker already.",
    "resent": "Queued again.",
    "under way": "It was on its way already.",
    "discarded": "Discarded. It can still be replayed.",
    "paused": "Paused. Nothing is lost meanwhile.",
    "resumed": "Resumed.",
}


@blueprint.get("/login")
def login() -> ResponseReturnValue:
    if "operator" in g:
        return redirect(access.within_dashboard(request.args.get("next")), 303)
    return render_template("login.html", error=None)


@blueprint.post("/login")
def log_in() -> ResponseReturnValue:
    guard: access.Access = current_app.extensions["access"]
    try:
        if not guard.is_token(request.form.get("token", "").strip().encode()):
            return render_template("login.html", error="that is not the admin token"), 401
    except TooManyRequests as error:
        return render_template("login.html", error=error.description), 429, error.get_headers()
    return guard.start_session(redirect(access.within_dashboard(request.args.get("next")), 303))


@blueprint.post("/logout")
def log_out() -> Response:
    response = redirect(url_for("dashboard.login"), 303)
    response.delete_cookie(access.COOKIE)
    return response


@blueprint.post(f"{EVENT}/replay")
def replay(row: int) -> Response:
    events.show(inbox, row, largest=0)
    queued = actions.replay_one(inbox.database, row, g.operator, force="force" in request.form)
    return done("replayed" if queued else "waiting", "dashboard.event", row=row)


@blueprint.post(f"{EVENT}/discard")
def discard(row: int) -> Response:
    events.show(inbox, row, largest=0)
    actions.discard_one(inbox.database, row, g.operator)
    return done("discarded", "dashboard.event", row=row)


@blueprint.post("/sources/<source>/pause")
def pause(source: str) -> Response:
    actions.pause(inbox, source, g.operator)
    return done("paused", "dashboard.overview")


@blueprint.post("/sources/<source>/resume")
def resume(source: str) -> Response:
    actions.resume(inbox, source)
    return done("resumed", "dashboard.overview")


@blueprint.post(f"{EVENT}/forwards/<destination>/replay")
def replay_forward(row: int, destination: str) -> Response:
    queued = forwards.replay_one(inbox.database, destination, row, g.operator)
    return done("resent" if queued else "under way", "dashboard.event", row=row)


@blueprint.post(f"{EVENT}/forwards/<destination>/discard")
def discard_forward(row: int, destination: str) -> Response:
    forwards.discard_one(inbox.database, destination, row, g.operator)
    return done("discarded", "dashboard.event", row=row)


@blueprint.post("/destinations/<destination>/pause")
def pause_destination(destination: str) -> Response:
    forwards.pause(inbox, destination, g.operator)
    return done("paused", "dashboard.overview")


@blueprint.post("/destinations/<destination>/resume")
def resume_destination(destination: str) -> Response:
    forwards.resume(inbox, destination)
    return done("resumed", "dashboard.overview")


@blueprint.get(_BULK)
def preview(noun: str, verb: Verb) -> str:
    asked = inputs.from_query(inputs.EventBulk if noun == "event" else inputs.ForwardBulk)
    found = queue.preview(inbox, verb, asked.selection, _MOST_PREVIEWED)
    # An age such as 1h must mean the same moment when the form comes back.
    filters = asked.model_dump(mode="json", exclude_none=True, exclude={"dry_run", "cursor"})
    cursor = inputs.span_cursor(found.span)
    return render_template(
        "preview.html", noun=noun, verb=verb, preview=found, filters=filters, cursor=cursor
    )


@blueprint.post(_BULK)
def in_bulk(noun: str, verb: Verb) -> str:
    """Each request does a part, and answers with the form for the next."""
    fields = inputs.filled(request.form, "csrf_token", "done", "total")
    asked = (inputs.BulkReplay if noun == "event" else inputs.ForwardBulk).model_validate(fields)
    force = isinstance(asked, inputs.Replay) and asked.force
    count, rest = queue.act(inbox.database, verb, asked.selection, asked.span, g.operator, force)
    return render_template(
        "progress.html",
        noun=noun,
        verb=verb,
        done=request.form.get("done", 0, int) + count,
        total=request.form.get("total", 0, int),
        fields=fields | {"cursor": inputs.span_cursor(rest)},
    )


def done(notice: str, endpoint: str, **values: Any) -> Response:
    response = redirect(url_for(endpoint, **values), 303)
    response.set_cookie(_NOTICE_COOKIE, notice, max_age=30, httponly=True, samesite="Lax")
    return response


def notice() -> str | None:
    return _NOTICES.get(request.cookies.get(_NOTICE_COOKIE, ""))


@blueprint.after_request
def _forget_notice(response: Response) -> Response:
    if _NOTICE_COOKIE in request.cookies and request.method == "GET" and response.mimetype == "text/html":
        response.delete_cookie(_NOTICE_COOKIE)
    return response
