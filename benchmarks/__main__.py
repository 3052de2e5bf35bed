"""Runs benchmarks on loopback, and prints Markdown tables. A wrong answer or stored result stops the run."""

import argparse
import importlib
import pkgutil
from pathlib import Path

from benchmarks import suites
from benchmarks.harness.lab import Lab

SUITES = [module.name for module in pkgutil.iter_modules(suites.__path__)]

parser = argparse.ArgumentParser("make bench ARGS=", description=__doc__)
parser.add_argument("suites", nargs="*", default=["compare"], help=f"of {', '.join(SUITES)}")
parser.add_argument("--rounds", type=int, default=3, help="to take the median of")
parser.add_argument("--scale", type=float, default=1, help="multiplies every count and duration")
parser.add_argument("--chart", type=Path, help="where `compare` writes its chart, as SVG")
options = parser.parse_args()
if unknown := set(options.suites) - set(SUITES):
    parser.error(f"no suite is named {unknown.pop()}")

with Lab(options.scale) as lab:
    for name in options.suites:
        importlib.import_module(f"benchmarks.suites.{name}").run(lab, options)
