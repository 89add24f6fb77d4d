"""Laying out a table in a given width, with nothing cut off and names kept whole for copying."""

from collections.abc import Iterator, Sequence

from rich.cells import chop_cells
from rich.text import Text

_GAP = 2


def table_lines(rows: Sequence[Sequence[Text]], width: int) -> Iterator[Text]:
    """A cell too long for its column runs on, and the rest of its row goes on the next line."""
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
    """Narrows the widest column to its next longest cell until all fit. Headers always fit."""
    lengths = [
        sorted({max(cell.cell_len, column[0].cell_len) for cell in column})
        for column in zip(*rows, strict=True)
    ]
    while sum(each[-1] + _GAP for each in lengths) - _GAP > width:
        if not (narrowable := [each for each in lengths if len(each) > 1]):
            break
        max(narrowable, key=lambda each: each[-1]).pop()
    return [sum(each[-1] + _GAP for each in lengths[:place]) for place in range(len(lengths))]
