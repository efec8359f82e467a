"""Extracting code blocks, links and anchors from the documentation."""

import re
import textwrap
from collections import Counter

from tests.support import ROOT

DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.rglob("*.md"))]
CODE_BLOCK = re.compile(
    r"^(?P<indent> *)```(?P<language>\w*)\n(?P<code>.*?)^(?P=indent)```$", re.MULTILINE | re.DOTALL
)
INLINE_CODE = re.compile(r"`([^`]+)`")


def get_page_id(page):
    return page.relative_to(ROOT).as_posix()


def extract_python_blocks(page):
    """Return each block's source, padded so that its line numbers are those of `page`."""
    text = page.read_text(encoding="utf-8")
    return [
        "\n" * text.count("\n", 0, block.start("code")) + textwrap.dedent(block["code"])
        for block in CODE_BLOCK.finditer(text)
        if block["language"] == "python"
    ]


def read_prose(page):
    """Return the text of `page` without its code blocks."""
    return CODE_BLOCK.sub("", page.read_text(encoding="utf-8"))


def extract_relative_links(page):
    prose = INLINE_CODE.sub("code", read_prose(page))
    links = re.findall(r"\]\(([^)\s]+)\)", prose) + re.findall(r'(?:src|href)="([^"]+)"', prose)
    return [link for link in links if not re.match(r"[a-z]+:", link)]


def extract_anchors(page):
    """Return the anchors that GitHub generates for the headings of `page`."""
    anchors, slug_counts = set(), Counter()
    for heading in re.findall(r"^#+ (.+)$", read_prose(page), re.MULTILINE):
        slug = re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-")
        anchors.add(f"{slug}-{slug_counts[slug]}" if slug_counts[slug] else slug)
        slug_counts[slug] += 1
    return anchors


def extract_table_names(page, heading):
    """Return the identifiers and options in the first column of the tables under `heading`."""
    sections = re.split(r"^#+ (.+)$", read_prose(page), flags=re.MULTILINE)
    section = sections[sections.index(heading) + 1]
    cells = re.findall(r"^\|(.*?)(?<!\\)\|", section, re.MULTILINE)
    return {re.match(r"[\w-]+", code)[0] for cell in cells for code in INLINE_CODE.findall(cell)}
