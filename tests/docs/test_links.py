"""What the pages point at exists."""

import os
import re

import pytest
import yaml

from tests.docs.pages import PAGES, ROOT, anchors, code_spans, links

IN_THE_CHECKOUT = re.compile(
    r"(\.ci|benchmarks|docs|events|functions|infra|scripts|tests)/[\w./*-]*"
)


def resolves(page, link):
    file, _, anchor = link.partition("#")
    target = os.path.relpath((ROOT / page).parent / file, ROOT) if file else page
    return (ROOT / target).exists() and (not anchor or anchor in anchors(target))


@pytest.mark.parametrize("page", PAGES)
def test_links_and_anchors_resolve(page):
    ours = [link for link in links(page) if not link.startswith("https://")]
    assert [link for link in ours if not resolves(page, link)] == []


@pytest.mark.parametrize("page", PAGES)
def test_files_that_are_named_exist(page):
    words = [word for span in code_spans(page) for word in span.split()]
    paths = filter(IN_THE_CHECKOUT.fullmatch, words)
    assert [path for path in paths if not any(ROOT.glob(path.rstrip("/")))] == []


def test_the_readme_lists_every_page():
    rows = re.findall(r"(?m)^\| \[.+?\]\((.+?)\)", (ROOT / "README.md").read_text())
    assert sorted(rows) == PAGES[1:]


def test_the_page_of_operations_names_every_parameter():
    section = (ROOT / "infra/template.yaml").read_text().partition("\nConditions:")[0]
    parameters = yaml.load(section, yaml.BaseLoader)["Parameters"]
    assert set(parameters) - set(code_spans("docs/operations.md")) == set()
