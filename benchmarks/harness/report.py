"""Markdown tables, printed a row at a time."""

import statistics


def table(*columns):
    print(f"\n| {' | '.join(columns)} |\n|---{'|--:' * (len(columns) - 1)}|", flush=True)


def row(*cells):
    print(f"| {' | '.join(map(_cell, cells))} |", flush=True)


def _cell(value):
    if isinstance(value, str):
        return value
    return f"{value:,.1f}" if isinstance(value, float) and value < 100 else f"{value:,.0f}"


def percentile(values, rank):
    return statistics.quantiles(values, n=100, method="inclusive")[rank - 1]
