"""JSON as people write it: comments, trailing commas, and several documents in a row."""

import json
import re
from collections.abc import Iterator
from functools import cache, partial
from typing import Any

from hpcplane.model import limits
from hpcplane.model.documents import (
    Document,
    Location,
    check_depth,
    repeated_key,
    too_deep,
    unreadable,
)

# An unclosed string or comment matches too. That keeps each pass linear in the text's length.
_STRING = r'"(?:[^"\\\n]|\\.)*+"?'
_COMMENT = r"//[^\n]*|#[^\n]*|/\*(?s:.*?)(?:\*/|\Z)"
_COMMENTS = re.compile(f"{_STRING}|({_COMMENT})")
_TRAILING_COMMAS = re.compile(rf"{_STRING}|(,)(?=\s*+[]}}])")
_OPENING = re.compile(rf"(?:\s|{_COMMENT})*+[{{\[]")
_TOKEN = re.compile(rf'{_STRING}|[][{{}},\n]|[^][{{}},:"\s]+')
# RFC 7464 puts a record separator before each document.
_BETWEEN_DOCUMENTS = re.compile(r"[\s\x1e\ufeff]*")


class _RepeatedKeyError(Exception):
    pass


def looks_like_json(text: str) -> bool:
    return _OPENING.match(text) is not None


def read_json(text: str) -> Iterator[Document]:
    """Each document in the text. Raises RefusedError with the line of the first fault."""
    text = re.sub(r"\r\n?", "\n", text)
    text = _TRAILING_COMMAS.sub(_blank, _COMMENTS.sub(_blank, text))
    end = 0
    while (start := _skip_gap(text, end)) < len(text):
        value, end = _decode(text, start)
        check_depth(value)
        yield Document(value, cache(partial(_lines, text, start)))


def _skip_gap(text: str, position: int) -> int:
    gap = _BETWEEN_DOCUMENTS.match(text, position)
    return gap.end() if gap else position


def _blank(match: re.Match[str]) -> str:
    """Spaces in place of the match, so that lines and columns stay where they were."""
    unclosed = match[0].startswith("/*") and not match[0][2:].endswith("*/")
    return match[0] if match[1] is None or unclosed else re.sub(r"[^\n]", " ", match[0])


def _decode(text: str, start: int) -> tuple[Any, int]:
    try:
        return json.JSONDecoder(object_pairs_hook=_object).raw_decode(text, start)
    except RecursionError:
        raise too_deep(_line_at(text, start)) from None
    except _RepeatedKeyError:
        _lines(text, start)  # Finds the key again and raises, this time with its place.
        raise
    except json.JSONDecodeError as error:
        raise unreadable(
            f"This is not JSON: {error.msg.removesuffix(' at')} at line {error.lineno}, "
            f"column {error.colno}. {_advice(text[error.pos : error.pos + 1])}",
            error.lineno,
        ) from error
    except ValueError as error:
        message = "A number has thousands of digits. Shorten it."
        raise unreadable(message, _line_at(text, start)) from error


def _advice(found: str) -> str:
    if not found:
        return "The text ends early: close every { and [."
    if found in "'\u2018\u2019\u201c\u201d":
        return 'Use straight double quotes (").'
    if found.isspace() and not found.isascii():
        return f"Replace the special space U+{ord(found):04X} with a plain one."
    return "Check the quotes, commas and brackets there."


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        raise _RepeatedKeyError
    return fields


def _line_at(text: str, position: int) -> int:
    return text.count("\n", 0, position) + 1


def _lines(text: str, start: int) -> dict[Location, int]:
    """The line of every key and list item in the well-formed document at `start`."""
    line = _line_at(text, start)
    lines: dict[Location, int] = {(): line}
    steps: list[str | int] = []
    entry_follows = False
    for match in _TOKEN.finditer(text, start):
        token = match[0]
        if token == "\n":
            line += 1
            continue
        if token in ("]", "}"):
            steps.pop()
        elif entry_follows:
            steps[-1] = steps[-1] + 1 if isinstance(steps[-1], int) else json.loads(token)
            if (location := tuple(steps)) in lines:
                raise repeated_key(location, line, lines[location])
            lines[location] = line
        if token in ("[", "{"):
            steps.append(-1 if token == "[" else "")
            if len(steps) > limits.NESTING_DEPTH:
                raise too_deep(line)
        if not steps:
            break
        entry_follows = token in ("[", "{", ",")
    return lines
