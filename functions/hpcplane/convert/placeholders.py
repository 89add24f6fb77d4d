"""The ways in which people mark a value that is still to be filled in."""

import re
from collections.abc import Callable

# Those that can stop a file from being YAML.
_MARKUP = (
    r"\$?\{\{[^{}\n]{1,200}\}\}|\$\{[^{}\n]{1,200}\}|\{[A-Za-z_][\w.-]{0,80}\}"
    r"|@@?[A-Z_][A-Z0-9_]{1,80}@@?|%%?[A-Z_][A-Z0-9_]{2,80}%%?|<<[\w -]{1,80}>>"
)
_MARKED = re.compile(
    rf"{_MARKUP}|<[^<>\n]{{1,200}}>|\$\([^()\n]{{1,200}}\)|\$[A-Za-z_]\w*|\b__[A-Z][A-Z_]*__"
    r"|(?i:\b[a-z]+-x{3,}\b|\bx{5,}\b|\b(?:replace|change)[_ -]?(?:me|with|this)[\w-]*"
    r"|\bplaceholder[\w-]*)"
)
_IN_SCRIPT = re.compile(r"(?<==)[\"']?(<[A-Za-z][\w -]{1,80}>)")
# These could be real values, so they count only where the value is not valid.
_SUGGESTIVE = re.compile(
    r"[A-Z][A-Z0-9_-]{2,}|\[[^][]+\]|(?i:x{2,}|your|example|todo|fill|insert)|\.\.\.|[*?#]{3,}"
)
# From Unicode's private use area, so that YAML takes them as letters.
_HIDDEN = re.compile("\ue000([0-9]+)\ue001")


def placeholders_in(text: str, *, script: bool = False) -> list[str]:
    return list(dict.fromkeys((_IN_SCRIPT if script else _MARKED).findall(text)))


def could_be_placeholder(text: str) -> bool:
    return _SUGGESTIVE.search(text) is not None


def hide_markup(text: str) -> tuple[str, Callable[[str], str]]:
    """YAML with `{{ x }}` and the like made into plain words, and a function to undo that."""
    numbers: dict[str, str] = {}

    def hide(found: re.Match[str]) -> str:
        return f"\ue000{numbers.setdefault(found[0], str(len(numbers)))}\ue001"

    plain = re.sub(_MARKUP, hide, text)
    hidden = {number: markup for markup, number in numbers.items()}
    return plain, lambda part: _HIDDEN.sub(lambda found: hidden.get(found[1], found[0]), part)
