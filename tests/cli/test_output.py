import io
import sys

import pytest

from hpcplane.cli.views.output import Output, state


class Terminal(io.StringIO):
    def isatty(self):
        return True


def test_text_is_read_neither_as_markup_nor_as_escapes(capsys):
    out = Output(as_json=False)
    written = "[red]:smile:[/x]\x1b[2J\u202e"
    out.line(written)
    out.table(("A",), [(written,)])
    out.note(written)
    printed = "".join(capsys.readouterr())
    assert printed.count(r"[red]:smile:[/x]\x1b[2J\u202e") == 3


def test_a_table_folds_into_80_columns_and_loses_nothing(capsys):
    Output(as_json=False).table(("A", "B", "C"), [("x" * 128, state("READY"), "z" * 63)])
    printed = capsys.readouterr().out
    assert max(map(len, printed.splitlines())) <= 80
    assert (printed.count("x"), printed.count("READY"), printed.count("z")) == (128, 1, 63)


@pytest.mark.parametrize(("no_color", "coloured"), [("", True), ("1", False)])
def test_no_color_turns_colour_off(monkeypatch, no_color, coloured):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("NO_COLOR", no_color)
    monkeypatch.setattr("sys.stdout", Terminal())
    Output(as_json=False).line(state("READY"))
    assert ("\x1b[32m" in sys.stdout.getvalue()) == coloured
