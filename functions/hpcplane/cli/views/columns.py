"""Table layout for a given width. Nothing is cut off, and names stay whole for copying."""

from collections.abc import Iterator, Sequence

from rich.cells import chop_cells
from rich.text import Text

_GAP = 2


def table_lines(rows: Sequence[Sequence[Text]], width: int) -> Iterator[Text]:
    """A cell that is too long overflows its column, and the rest of the row starts a new line."""
    starts = _starts(rows, width)
    for row in rows:
        line = Text()
        for start, cell in zip(starts, row, strict=True):
            if not cell:
                continue
            if line and (line.cell_len + _GAP > start or start + cell.cell_len > width):
                yield line
                line = Text()
            if cell.cell_len > width:
                *whole, last = (Text(part, cell.style) for part in chop_cells(cell.plain, width))
                yield from whole
                line = last
            else:
                room = width - cell.cell_len
                line.pad_right((start if start <= room else min(_GAP, room)) - line.cell_len)
                line.append_text(cell)
        yield line


def _starts(rows: Sequence[Sequence[Text]], width: int) -> list[int]:
    """Where each column starts. The widest shrinks until all fit, but never below its header."""
    lengths = [
        sorted({max(cell.cell_len, column[0].cell_len) for cell in column})
        for column in zip(*rows, strict=True)
    ]
    while sum(each[-1] + _GAP for each in lengths) - _GAP > width:
        if not (narrowable := [each for each in lengths if len(each) > 1]):
            break
        max(narrowable, key=lambda each: each[-1]).pop()
    return [sum(each[-1] + _GAP for each in lengths[:place]) for place in range(len(lengths))]
