"""Finding the row on which a table starts, and deciding whether it names the columns."""

import math
from collections import Counter
from collections.abc import Collection, Sequence
from enum import Enum, auto

import numpy as np

from netcli.datasets.column import parse_number, quoted
from netcli.datasets.numeric import GAP_MARKERS
from netcli.datasets.reading.grid import Grid
from netcli.datasets.reading.notation import is_in_any_notation
from netcli.errors import Place, input_error

SAMPLE_ROWS = 100


class Evidence(Enum):
    """What a first cell looks like, beside the cells below it."""

    NAME = auto()  # a word above numbers
    ODD_WORD = auto()  # the only word of its column that does not recur
    VALUE = auto()  # a number above numbers, or a word that recurs
    NOTHING = auto()


def title_rows(grid: Grid, expected_names: Collection[str]) -> int:
    """How many rows stand above the header, if they clearly are no part of the table."""
    rows = [[cell for cell in row if cell] for row in grid.cells.head(SAMPLE_ROWS).rows()]
    names = [{cell for cell in row if cell in expected_names and _is_word(cell)} for row in rows]
    if names[0] and (len(rows[0]) > 1 or grid.cells.width <= 2):
        return 0
    usual = np.median([len(row) for row in rows[len(rows) // 2 :]])
    full = [index for index, row in enumerate(rows[:-1]) if len(row) > usual / 2]
    for start in full:
        is_first, is_all_words = start == full[0], all(map(_is_word, rows[start]))
        # A name that recurs is a value.
        is_named = bool(names[start]) and not names[start] & set().union(*names[start + 1 :])
        if is_first and is_named:
            return start
        if start and is_all_words and (is_first or is_named):
            evidence = _evidence(grid.take(slice(start, None)))
            if evidence and Evidence.VALUE not in evidence:
                return start
    return 0


def skip_hint(line: int) -> str:
    """How to make a table start on `line`."""
    return f"if the table starts on line {line}, give it as `{{path: FILE, skip: {line - 1}}}`"


def has_header(grid: Grid, file: str, expected_names: Collection[str]) -> bool:
    """Whether the first row is a header. In doubt this asks, since a guess could lose a row."""
    first = grid.cells.row(0)
    if len(grid) > 1 and any(_is_word(cell) and cell in expected_names for cell in first):
        return True
    _refuse_title(grid, file)
    evidence = _evidence(grid)
    if evidence and Evidence.VALUE not in evidence:
        return True
    if evidence == {Evidence.VALUE} and not _counts_columns(first):
        return False
    if len(grid) == 1:
        return all(map(_is_word, first))
    raise input_error(
        f"cannot tell whether this row is a header or data: {quoted(', '.join(first))}",
        Place(file, int(grid.lines[0])),
        help="say which, with `{path: FILE, header: true}` or `header: false`",
    )


def _evidence(grid: Grid) -> set[Evidence]:
    return {
        _weigh(cell, column.head(SAMPLE_ROWS).to_list(), bool((column == cell).any()))
        for cell, column in zip(grid.cells.row(0), grid.cells[1:], strict=True)
    } - {Evidence.NOTHING}


def _weigh(first: str, below: list[str], recurs: bool) -> Evidence:
    values = {cell: count for cell, count in Counter(below).items() if not _is_gap(cell)}
    if _is_gap(first) or not values:
        return Evidence.NOTHING
    if sum(count for cell, count in values.items() if _is_word(cell)) <= sum(values.values()) / 2:
        return Evidence.NAME if _is_word(first) else Evidence.VALUE
    if recurs:
        return Evidence.VALUE
    return Evidence.ODD_WORD if min(values.values()) > 1 else Evidence.NOTHING


def _refuse_title(grid: Grid, file: str) -> None:
    """A spreadsheet pads a title with empty cells, so it has the width of a row."""

    def is_sparse(row: Sequence[str]) -> bool:
        return sum(map(bool, row)) <= len(row) / 2

    rows = grid.cells.head(SAMPLE_ROWS).rows()
    start = next((index for index, row in enumerate(rows) if not is_sparse(row)), 0)
    if start and all(_is_word(cell) for cell in rows[start] if cell):
        raise input_error(
            f"this row looks like a title: {quoted(' '.join(filter(None, rows[0])))}",
            Place(file, int(grid.lines[0])),
            help=f"{skip_hint(int(grid.lines[start]))}; if it starts here, set `header`",
        )


def _counts_columns(row: Sequence[str]) -> bool:
    """Whether a row reads 0, 1, 2..., as pandas heads unnamed columns."""
    cells = [cell for cell in row if cell]
    return len(cells) > 2 and cells == [str(position) for position in range(len(cells))]


def _is_gap(cell: str) -> bool:
    return not cell or cell.lower() in GAP_MARKERS


def _is_word(cell: str) -> bool:
    return bool(cell) and math.isnan(parse_number(cell)) and not is_in_any_notation(cell)
