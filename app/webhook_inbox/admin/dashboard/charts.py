"""The geometry of the overview's charts. Templates turn it into SVG."""

import math
from dataclasses import dataclass
from datetime import datetime


@dataclass
class Bar:
    time: datetime
    # Label, count, top and height; the last two in hundredths of the plot.
    parts: list[tuple[str, int, float, float]]


@dataclass
class Chart:
    bars: list[Bar]
    totals: dict[str, int]
    ceiling: int


def chart(times: list[datetime], series: dict[str, list[int]], order: list[str]) -> Chart:
    """Stacked bars, with the labels from the bottom up in the given order."""
    shown = {label: series[label] for label in order if label in series}
    ceiling = _round_up(max(map(sum, zip(*shown.values(), strict=True)), default=0))
    bars = []
    for step, time in enumerate(times):
        top, parts = 100.0, []
        for label, counts in shown.items():
            if counts[step]:
                # One failure among thousands must still be seen.
                height = max(100 * counts[step] / ceiling, 1)
                top -= height
                parts.append((label, counts[step], round(top, 2), round(height, 2)))
        bars.append(Bar(time, parts))
    return Chart(bars, {label: sum(counts) for label, counts in shown.items()}, ceiling)


def _round_up(peak: int) -> int:
    """Rounds an axis's top up to a number whose half is round too."""
    unit: int = 10 ** int(math.log10(max(peak, 1)))
    steps = (2, 4, 6, 8, 10) if unit == 1 else (1, 1.2, 1.6, 2, 3, 4, 5, 6, 8, 10)
    return next(round(step * unit) for step in steps if step * unit >= peak)


def sparkline(counts: list[int]) -> str:
    """A polyline's points, in a box of 100 by 20."""
    peak, last = max(*counts, 1), len(counts) - 1
    return " ".join(
        f"{100 * step / last:.1f},{19 - 18 * count / peak:.1f}" for step, count in enumerate(counts)
    )
