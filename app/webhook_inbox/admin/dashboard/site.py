"""Installs the dashboard: its views, and what its templates may use."""

from flask import Flask, g, render_template
from jinja2 import StrictUndefined
from werkzeug.http import HTTP_STATUS_CODES

from webhook_inbox.admin.dashboard import changes, charts, display, highlight, pages, timeline
from webhook_inbox.operations.wording import counted, duration
from webhook_inbox.text.safety import printable


def install(admin: Flask) -> None:
    environment = admin.jinja_env
    environment.undefined = StrictUndefined
    environment.trim_blocks = environment.lstrip_blocks = True
    environment.finalize = display.harmless
    environment.filters.update(
        ago=display.ago,
        due=display.due,
        stamp=display.stamp,
        number=display.number,
        sentence=display.sentence,
        lines=display.lines,
        counted=counted,
        duration=duration,
        printable=printable,
    )
    environment.globals.update(
        chart=charts.chart,
        sparkline=charts.sparkline,
        highlighted=highlight.highlighted,
        why=timeline.why,
        with_query=display.with_query,
        notice=changes.notice,
    )
    admin.register_blueprint(pages.blueprint)


def error_page(status: int, message: str) -> str:
    # The failure may be the database's, so this page asks it nothing.
    g.is_error = True
    return render_template("error.html", status=status, title=HTTP_STATUS_CODES[status], message=message)
