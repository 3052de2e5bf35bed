"""How values are written on a page."""

from datetime import UTC, datetime
from typing import Any

from flask import request, url_for
from markupsafe import Markup

from webhook_inbox.admin.inputs import filled
from webhook_inbox.operations.wording import duration
from webhook_inbox.text.safety import printable


def harmless(value: Any) -> Any:
    """Applied to all that templates print. Escaping stops markup; this stops text that hides or reverses."""
    if isinstance(value, str) and not isinstance(value, Markup):
        return printable(value)
    return "" if value is None else value


def lines(text: str) -> Markup:
    return Markup("\n").join(map(printable, text.rstrip().split("\n")))


def stamp(moment: datetime) -> Markup:
    return _time(moment, f"{moment:%Y-%m-%d %H:%M:%S} UTC")


def ago(moment: datetime) -> Markup:
    seconds = (datetime.now(UTC) - moment).total_seconds()
    span = duration(int(abs(seconds)))
    return _time(moment, "just now" if abs(seconds) < 2 else f"{span} ago" if seconds > 0 else f"in {span}")


def due(moment: datetime) -> Markup:
    return ago(moment) if moment > datetime.now(UTC) else _time(moment, "is due")


def _time(moment: datetime, text: str) -> Markup:
    exact = moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")
    return Markup('<time datetime="{0}" title="{0}">{1}</time>').format(exact, text)


def number(value: float, is_estimate: bool = False) -> str:
    return f"≈ {float(f'{value:.2g}'):,.0f}" if is_estimate and value else f"{value:,.0f}"


def sentence(text: str) -> str:
    return text[:1].upper() + text[1:] + ("" if text.endswith((".", "?")) else ".")


def with_query(**changes: Any) -> str:
    """This page's URL, with some of its query changed. None removes."""
    values: dict[str, Any] = (request.view_args or {}) | filled(request.args) | changes
    return url_for(request.endpoint or "", **values)
