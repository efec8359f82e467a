"""Every relative link in the documentation resolves."""

from urllib.parse import unquote

import pytest

from tests.docs.markdown import PAGES, extract_anchors, extract_relative_links, get_page_id


def find_broken_links(page):
    broken_links = []
    for link in extract_relative_links(page):
        path, _, anchor = unquote(link).partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in extract_anchors(target)):
            broken_links.append(link)
    return broken_links


@pytest.mark.parametrize("page", PAGES, ids=get_page_id)
def test_relative_links_and_anchors_resolve(page):
    assert find_broken_links(page) == []


def test_missing_files_and_anchors_are_detected(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "# The `Sweep.run` method\n\n```sh\n# comment\n```\n\n"
        "[a](#the-sweeprun-method) [b](page.md#comment) [c](missing.md) [d](https://example.com)\n"
        '<img src="missing.png">\n'
    )
    assert find_broken_links(page) == ["page.md#comment", "missing.md", "missing.png"]
