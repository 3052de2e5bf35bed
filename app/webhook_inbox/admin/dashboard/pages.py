"""The pages that only read."""

import zlib
from functools import cache
from pathlib import Path
from typing import Any

from flask import Blueprint, Response, g, render_template, request, send_from_directory, url_for
from pydantic import ValidationError

from webhook_inbox.admin import admin_limits, inputs
from webhook_inbox.admin.admin_limits import inbox
from webhook_inbox.admin.dashboard import timeline
from webhook_inbox.config.errors import explain
from webhook_inbox.operations import diagnosis, events, forwards, listing, queue, resources, stored_errors
from webhook_inbox.operations.overview import overview as read_overview
from webhook_inbox.operations.traffic import PERIODS
from webhook_inbox.storage.tables import ForwardStatus, Status
from webhook_inbox.text.documents import dump_json

blueprint = Blueprint("dashboard", __name__, url_prefix="/inbox", template_folder="templates")

# A row's ID, within what the database can compare.
EVENT = f"/events/<int(max={2**63 - 1}):row>"
_STATIC = Path(__file__).with_name("static")
_MOST_HISTORY = 100
_MOST_IN_BADGE = 99


@blueprint.get("/", strict_slashes=False)
def overview() -> str:
    period = inputs.from_query(inputs.Overview).period
    return render_template("overview.html", periods=PERIODS, **read_overview(inbox, period))


@blueprint.get("/events")
def event_list() -> tuple[str, int]:
    sources = list(inbox.config_without_secrets.sources)
    return _listing("events.html", inputs.Listing, sources=sources, statuses=list(Status))


@blueprint.get("/forwards")
def forward_list() -> tuple[str, int]:
    return _listing("forwards.html", inputs.ForwardListing, statuses=list(ForwardStatus))


def _listing(
    template: str, model: type[inputs.Listing | inputs.ForwardListing], **choices: Any
) -> tuple[str, int]:
    """A mistake in a filter is shown beside the form, which keeps what was typed."""
    page, mistake = listing.Page(), None
    try:
        asked: inputs.Listing | inputs.ForwardListing = inputs.from_query(model)
    except ValidationError as error:
        mistake = explain(error)
    else:
        text = asked.text if isinstance(asked, inputs.Listing) else None
        page = listing.page(
            inbox, asked.selection, asked.limit, asked.cursor, text, admin_limits.LARGEST_BODY
        )
    filters = inputs.filled(request.args, "cursor", "limit")
    shown = render_template(template, page=page, filters=filters, mistake=mistake, **choices)
    return shown, 400 if mistake else 200


@blueprint.get(EVENT)
def event(row: int) -> str:
    record = events.show(inbox, row, largest=admin_limits.LARGEST_BODY)
    # Errors can be shown in full only once the body has been read.
    if "payload" not in record and ("payload" in request.args or stored_errors.has_text(record)):
        record = admin_limits.show(row)
    return render_template("event.html", event=record)


@blueprint.get(f"{EVENT}/payload.json")
def payload(row: int) -> Response:
    headers = {"Content-Disposition": f"attachment; filename=event-{row}.json"}
    return Response(
        dump_json(admin_limits.show(row)["payload"]), headers=headers, mimetype="application/json"
    )


# The ID is in the query, since a browser would tidy one such as `a/../b` out of a path.
@blueprint.get("/resources/<source>")
def resource(source: str) -> str:
    found = resources.resource(inbox, source, request.args.get("id", ""), _MOST_HISTORY)
    configured = inbox.config_without_secrets.sources.get(source)
    timelines = timeline.timelines(found, configured.lifecycles if configured else {})
    told = {event["id"] for each in timelines for event in each.arrivals}
    return render_template(
        "resource.html",
        resource=found,
        timelines=timelines,
        unranked=[event for event in found["history"] if event["id"] not in told],
        is_cut=len(found["history"]) == _MOST_HISTORY,
    )


@blueprint.get("/queue")
def held() -> str:
    causes = {"event": queue.causes(inbox), "forward": queue.forward_causes(inbox)}
    return render_template("queue.html", causes=causes)


@blueprint.get("/static/<name>")
def static(name: str) -> Response:
    return send_from_directory(_STATIC, name, max_age=30 * 86400)


@blueprint.app_template_global()
def asset(name: str) -> str:
    return url_for("dashboard.static", name=name, v=_version(name))


@cache
def _version(name: str) -> int:
    return zlib.crc32((_STATIC / name).read_bytes())


@blueprint.app_template_global()
def destination_names() -> list[str]:
    return list(inbox.config_without_secrets.settings.destinations)


@blueprint.app_template_global()
def function_names() -> list[str]:
    return forwards.function_names(inbox)


@blueprint.app_template_global()
def blockers() -> dict[str, diagnosis.Finding]:
    """What holds back each destination's forwards, by its name."""
    found = {each["destination"]: diagnosis.blocker(each) for each in forwards.destinations(inbox)}
    return {name: finding for name, finding in found.items() if finding}


@blueprint.app_template_global()
def queue_badge() -> int | str:
    size = 0 if "is_error" in g else queue.size(inbox.database, _MOST_IN_BADGE + 1)
    return f"{_MOST_IN_BADGE}+" if size > _MOST_IN_BADGE else size
