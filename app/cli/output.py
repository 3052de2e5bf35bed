"""Tables and JSON. Whatever a sender wrote passes through `printable` or is escaped as JSON."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any

import click

from app.text.documents import dump_json
from app.text.safety import printable

_COLOURS = {
    "processed": "green",
    "applied": "green",
    "failed": "yellow",
    "quarantined": "yellow",
    "dead": "red",
}


def print_json(value: Any) -> None:
    click.echo(dump_json(value, indent=2))


def print_json_array(values: Iterable[Any]) -> None:
    """An element a line, so that a long one needn't fit in memory."""
    click.echo("[", nl=False)
    for index, value in enumerate(values):
        click.echo(f"{',' if index else ''}\n{dump_json(value)}", nl=False)
    click.echo("\n]")


def print_table(records: Sequence[Mapping[str, Any]], columns: Sequence[str]) -> None:
    cells = [[cell(record[column]) for column in columns] for record in records]
    widths = [max(map(len, texts)) for texts in zip(columns, *cells, strict=True)]
    header = "  ".join(name.upper().ljust(width) for name, width in zip(columns, widths, strict=True))
    click.secho(header.rstrip(), bold=True)
    for line in cells:
        padded = (
            _coloured(text) + " " * (width - len(text)) for text, width in zip(line, widths, strict=True)
        )
        click.echo("  ".join(padded).rstrip())


def print_fields(record: Mapping[str, Any]) -> None:
    """Leaves out the empty ones."""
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
