"""The manual's pages, and what is written in them."""

import re
import textwrap

from tests.support.programs import ROOT

README = ROOT / "README.md"
MANUAL = [README, *sorted(ROOT.glob("docs/*.md"))]
FENCED = re.compile(r"```(\w*)\n(.*?) *```", re.S)


def blocks(text, language):
    return [textwrap.dedent(block) for kind, block in FENCED.findall(text) if kind == language]


def prose(page):
    return FENCED.sub("", page.read_text())


def section(page, heading):
    return page.read_text().split(f"\n## {heading}\n")[1].split("\n## ")[0]
