"""Rows of unequal length, where it is plain that only empty cells are lacking or spare."""

from collections.abc import Iterator
from itertools import chain

from netcli.readers.column import is_na
from netcli.readers.notation import is_number
from netcli.readers.records import Records

MIN_SHORT_ROWS = 2  # a single one is more likely a mistake than a habit


def evened(blocks: Iterator[Records], width: int, decisions: list[str]) -> Iterator[Records]:
    """Give rows the header's `width`, if the first block shows that the writer lets it vary."""
    head = next(blocks)
    body = head.take(~head.is_empty & (head.lines > head.lines[0]))
    pads = trims = False
    if len(body) and body.widths.min() < body.widths.max():
        rows = list(zip(body.rows(width), body.widths.tolist(), strict=True))
        full = [row for row, own in rows if own >= width]
        short = [row for row, own in rows if own < width]
        # A writer that spells out an empty last cell has lost or gained some other cell.
        trims = bool(full) and all(row[width - 1] for row in full)
        pads = trims and len(short) >= MIN_SHORT_ROWS and _fits(short, full)
    if pads:
        decisions.append("the cells that short rows lack at their end as missing")
    for block in chain([head], blocks):
        is_chosen = ((block.widths < width) & pads) | ((block.widths > width) & trims)
        yield block.resized(is_chosen & ~block.is_empty, width)


def _fits(short: list[list[str]], full: list[list[str]]) -> bool:
    """Whether no short row has a word in a column of numbers, as it would if cells had slipped."""

    def are_numbers(cells: tuple[str, ...]) -> bool:
        return all(is_na(cell) or is_number(cell) for cell in cells)

    columns = zip(zip(*short, strict=True), zip(*full, strict=True), strict=True)
    return all(are_numbers(own) or not are_numbers(usual) for own, usual in columns)
