"""Every relative link in the README and the manual leads to a file, and every anchor to a heading."""

import re
from functools import cache
from itertools import pairwise
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt

from tests.support.manual import PAGES, ROOT


@cache
def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def anchors(page):
    """As GitHub makes them, which numbers a heading that repeats."""
    headings = (inline for opening, inline in pairwise(tokens(page)) if opening.type == "heading_open")
    texts = ("".join(child.content for child in heading.children) for heading in headings)
    names = [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in texts]
    return {f"{name}-{names[:at].count(name)}" if name in names[:at] else name for at, name in enumerate(names)}


def links(page):
    """Each relative link, with the file and the anchor that it names."""
    for child in (child for token in tokens(page) for child in token.children or ()):
        link = child.attrs.get("href") or child.attrs.get("src")
        if link and not (parts := urlsplit(link)).scheme:
            yield link, (page.parent / unquote(parts.path)).resolve() if parts.path else page, unquote(parts.fragment)


def broken(page):
    return [link for link, file, anchor in links(page) if not file.exists() or (anchor and anchor not in anchors(file))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_resolves(page):
    assert broken(page) == []


def test_a_wrong_file_or_anchor_is_noticed(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# A `b`, c\n\n[1](#a-b-c) [2](page.md#a) ![3](gone.png) [4](https://example.com/x)\n")
    assert broken(page) == ["page.md#a", "gone.png"]


def test_every_page_is_reached_from_the_readme():
    reached = [(ROOT / "README.md").resolve()]
    for page in reached:
        reached += {file for _, file, _ in links(page) if file.suffix == ".md"} - set(reached)
    assert {page.resolve() for page in PAGES} <= set(reached)
