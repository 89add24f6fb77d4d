"""A page that is read from top to bottom stays short. Split one that outgrows the limit."""

import pytest

from tests.docs.pages import PAGES, ROOT

MOST_WORDS = 1500
# Readers search these for one entry.
LOOKED_UP = ("docs/reference/", "CHANGELOG.md")


@pytest.mark.parametrize("page", [page for page in PAGES if not page.startswith(LOOKED_UP)])
def test_a_page_outside_the_reference_is_short(page):
    assert len((ROOT / page).read_text(encoding="utf-8").split()) <= MOST_WORDS
