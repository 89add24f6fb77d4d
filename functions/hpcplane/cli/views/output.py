"""All printing. Markup and control characters in the text have no effect on the terminal."""

import json
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any, TextIO

if TYPE_CHECKING:
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

# Text, or text and its style.
Part = str | tuple[str, str]

# The first column names the row, so it is not wrapped up to this width.
_UNFOLDED_WIDTH = 44
_VALUE_LENGTH = 200

_STATE_STYLES = {
    **dict.fromkeys(("READY", "SUCCEEDED", "ACTIVE"), "green"),
    **dict.fromkeys(("FAILED", "REJECTED"), "red"),
}


def state(name: str) -> Part:
    return str(name), _STATE_STYLES.get(name, "yellow")


def text(*parts: Part) -> "Text":
    from rich.text import Text

    styled = ((part, "") if isinstance(part, str) else part for part in parts)
    return Text.assemble(*((visible(words), style) for words, style in styled))


def grid(headers: Sequence[str], rows: Iterable[Sequence[Part | None]]) -> "Table":
    """A table that wraps its widest columns to fit, so that nothing is cut off."""
    from rich.table import Table

    table = Table(box=None, pad_edge=False, header_style="dim", show_header=any(headers))
    for header in headers:
        table.add_column(header, overflow="fold")
    cells = [[text(cell or "") for cell in row] for row in rows]
    for row in cells:
        table.add_row(*row)
    table.columns[0].no_wrap = all(row[0].cell_len <= _UNFOLDED_WIDTH for row in cells)
    return table


class Output:
    """Results go to standard output, as text or JSON. Notes go to standard error."""

    def __init__(self, *, as_json: bool) -> None:
        self.as_json = as_json
        self._answered = False

    @cached_property
    def results(self) -> "Console":
        return _console(sys.stdout)

    @cached_property
    def notes(self) -> "Console":
        return _console(sys.stderr)

    def document(self, value: Any, *, always: bool = False) -> None:
        """The command's answer under --json. Only the first one is printed."""
        if (self.as_json or always) and not self._answered:
            written = json.dumps(value, indent=2, default=lambda m: m.model_dump(mode="json"))
            self._answered = True
            print(written, flush=True)

    def line(self, *parts: Part) -> None:
        if not self.as_json:
            self.results.print(text(*parts), soft_wrap=True)

    def file(self, content: str) -> None:
        """Text to redirect into a file: unchanged, and UTF-8 whatever the locale."""
        if not self.as_json:
            sys.stdout.buffer.write(content.encode())
            sys.stdout.flush()

    def table(self, headers: Sequence[str], rows: Iterable[Sequence[Part | None]]) -> None:
        if self.as_json:
            return
        from hpcplane.cli.views.columns import table_lines

        cells = [[text((header, "dim")) for header in headers]]
        cells += [[text(cell or "") for cell in row] for row in rows]
        for line in table_lines(cells, self.results.width):
            self.results.print(line, soft_wrap=True)

    def note(self, *parts: Part) -> None:
        self.notes.print(text(*parts), soft_wrap=True)

    def agrees(self, question: str) -> bool:
        self.note((question, "bold"), " [y/N]")
        return sys.stdin.readline().strip().lower() in ("y", "yes")

    @contextmanager
    def busy(self, doing: str) -> Iterator[None]:
        if self.notes.is_interactive:
            with self.notes.status(text(doing)):
                yield
        else:
            self.note(doing)
            yield


def _console(stream: TextIO) -> "Console":
    from rich.console import Console

    if reconfigure := getattr(stream, "reconfigure", None):
        reconfigure(errors="backslashreplace")
    # rich honours NO_COLOR. Piped output is always 80 columns wide.
    width = None if stream.isatty() else 80
    return Console(file=stream, width=width, markup=False, emoji=False, highlight=False)


def visible(words: str) -> str:
    """The text, with control characters written as escapes."""
    if words.isprintable():
        return words
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in words)


def value(shown: Any) -> str:
    written = shown if shown == "(known after apply)" else json.dumps(shown, ensure_ascii=False)
    return written if len(written) <= _VALUE_LENGTH else f"{written[:_VALUE_LENGTH]}..."


def moment(time: str) -> str:
    return time[:19].replace("T", " ")
