"""The manual and the other Markdown pages of the checkout."""

import re
import shlex
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from markdown_it import MarkdownIt

from hpcplane.cli.main import build_parser

ROOT = Path(__file__).parents[2]
PAGES = [
    "README.md",
    "CHANGELOG.md",
    "CONTRIBUTING.md",
    *sorted(
        str(page.relative_to(ROOT))
        for folder in ("benchmarks", "docs")
        for page in (ROOT / folder).rglob("*.md")
    ),
]
_PROGRAMS = (["hpcplane"], ["scripts/hpcplane"])

parser = cache(build_parser)


@dataclass(frozen=True)
class Command:
    """A line of a `sh` block. A comment `# exits N` gives its exit code."""

    text: str

    @property
    def words(self):
        return shlex.split(self.text, comments=True)

    @property
    def is_ours(self):
        return self.words[:1] in _PROGRAMS

    @property
    def output_file(self):
        return self.words[-1] if ">" in self.words else None

    @property
    def arguments(self):
        words = self.words[1 : -2 if self.output_file else None]
        return [name for word in words for name in _expanded(word)]

    @property
    def exit_code(self):
        stated = re.search(r"# exits (\d)", self.text)
        return int(stated[1]) if stated else 0


def _expanded(word):
    if not word.startswith("events/"):
        return [word]
    return sorted(str(path.relative_to(ROOT)) for path in ROOT.glob(word)) or [word]


@cache
def tokens(page):
    return MarkdownIt().enable("table").parse((ROOT / page).read_text(encoding="utf-8"))


def blocks(page):
    """Each fenced block's language and text."""
    return [(token.info, token.content) for token in tokens(page) if token.type == "fence"]


def commands_in(text):
    lines = text.replace("\\\n", " ").splitlines()
    return [command for command in map(Command, lines) if command.words]


def commands(page):
    return [one for language, text in blocks(page) if language == "sh" for one in commands_in(text)]


def _inline(page):
    return [child for token in tokens(page) for child in token.children or ()]


def code_spans(page):
    return [child.content for child in _inline(page) if child.type == "code_inline"]


def links(page):
    targets = (child.attrs.get("href") or child.attrs.get("src") for child in _inline(page))
    return [target for target in targets if target]


def anchors(page):
    """The headings, as GitHub names them."""
    every = tokens(page)
    titles = (every[at + 1].content for at, one in enumerate(every) if one.type == "heading_open")
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}
