"""What the pages point at exists."""

import os
import re

import pytest
import yaml

from tests.docs.pages import PAGES, ROOT, anchors, code_spans, links

PACKAGE = ROOT / "functions" / "hpcplane"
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


@pytest.mark.parametrize("page", ["CONTRIBUTING.md", "docs/architecture.md"])
def test_paths_in_the_package_exist(page):
    paths = [span for span in code_spans(page) if re.fullmatch(r"[\w./]+(/|\.py)", span)]
    folders = (ROOT, PACKAGE, PACKAGE / "control")
    assert paths
    assert [path for path in paths if not any((one / path).exists() for one in folders)] == []


def test_the_index_lists_every_page():
    index = "docs/README.md"
    listed = {index, *(f"docs/{link}" for link in links(index))}
    assert [page for page in PAGES if page.startswith("docs/") and page not in listed] == []


def test_the_reference_names_every_parameter():
    section = (ROOT / "infra/template.yaml").read_text().partition("\nConditions:")[0]
    parameters = yaml.load(section, yaml.BaseLoader)["Parameters"]
    assert set(parameters) - set(code_spans("docs/reference/stack.md")) == set()
