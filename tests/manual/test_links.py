"""Every relative link leads to a file, and every anchor to a heading."""

import re

import pytest

from tests.manual.pages import MANUAL, README, prose
from tests.support.programs import ROOT

PAGES = [*MANUAL, ROOT / "CHANGELOG.md", *sorted(ROOT.glob("examples/*/README.md"))]


def links(page):
    """Each as a path and an anchor."""
    for target in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", prose(page)):
        path, _, anchor = target.partition("#")
        yield (page.parent / path).resolve() if path else page, anchor


def anchors(page):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def resolves(path, anchor):
    return path.exists() and (not anchor or anchor in anchors(path))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_a_pages_links_resolve(page):
    assert [link for link in links(page) if not resolves(*link)] == []


def test_broken_links_are_noticed(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# A `b`, c\n[1](#a-b-c) [2](page.md#d) [3](other.md) [4](https://example.com)")
    assert [resolves(*link) for link in links(page)] == [True, False, False]


def test_the_readme_leads_to_every_page():
    assert set(MANUAL[1:]) <= {path for path, _ in links(README)}
