"""Tables and JSON. Whatever a sender wrote passes through `printable` or is escaped as JSON."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any

import click

from webhook_inbox.text.documents import dump_json
from webhook_inbox.text.safety import printable

_COLOURS = {
    "processed": "green",
    "applied": "green",
    "delivered": "green",
    "failed": "yellow",
    "quarantined": "yellow",
    "dead": "red",
}


def print_json(value: Any) -> None:
    click.echo(dump_json(value, indent=2))


def print_json_array(values: Iterable[Any]) -> None:
    """Prints one element a line, so that a long one needn't fit in memory."""
    click.echo("[", nl=False)
    for index, value in enumerate(values):
        click.echo(f"{',' if index else ''}\n{dump_json(value)}", nl=False)
    click.echo("\n]")


class Table:
    """Printed a few rows at a time. Its columns widen as they need to, and never narrow."""

    def __init__(self, columns: Sequence[str]) -> None:
        self._widths = {column: len(column) for column in columns}
        self._has_header = False

    def print(self, records: Sequence[Mapping[str, Any]]) -> None:
        lines = [{column: cell(record[column]) for column in self._widths} for record in records]
        for column, width in self._widths.items():
            self._widths[column] = max([width, *(len(line[column]) for line in lines)])
        if not self._has_header:
            self._has_header = True
            click.secho(self._padded({column: column.upper() for column in self._widths}), bold=True)
        for line in lines:
            click.echo(self._padded(line))

    def _padded(self, line: Mapping[str, str]) -> str:
        cells = (_coloured(text) + " " * (self._widths[column] - len(text)) for column, text in line.items())
        return "  ".join(cells).rstrip()


def print_table(records: Sequence[Mapping[str, Any]], columns: Sequence[str]) -> None:
    Table(columns).print(records)


def print_fields(record: Mapping[str, Any]) -> None:
    """Prints a record's fields, one a line, leaving out the empty ones."""
    present = {name: value for name, value in record.items() if value not in (None, "", [])}
    width = max(map(len, present), default=0)
    for name, value in present.items():
        click.echo(f"{click.style(name.ljust(width), bold=True)}  {_coloured(cell(value))}")


def print_heading(text: str) -> None:
    click.secho(f"\n{text}", bold=True, underline=True)


def cell(value: Any) -> str:
    if isinstance(value, datetime):
        return f"{value:%Y-%m-%d %H:%M:%S}Z"
    if isinstance(value, list):
        value = ", ".join(value)
    return "-" if value in (None, "") else printable(str(value))


def _coloured(text: str) -> str:
    return click.style(text, fg=_COLOURS[text]) if text in _COLOURS else text
