"""Finding the row on which a table starts, and deciding whether it names the columns."""

import math
from collections import Counter
from collections.abc import Collection, Sequence
from enum import Enum, auto

import numpy as np

from netcli.errors import Place, input_error, quoted
from netcli.readers.column import is_na, parse_number
from netcli.readers.notation import is_number

SAMPLE_ROWS = 100

Grid = Sequence[Sequence[str]]  # rows of equal width


class Evidence(Enum):
    """What a cell of the first row looks like, compared with the cells below it."""

    NAME = auto()  # a word above numbers
    UNIQUE_WORD = auto()  # the only word of its column that does not recur
    VALUE = auto()  # a number above numbers, or a word that recurs
    NOTHING = auto()


def count_title_rows(grid: Grid, expected_names: Collection[str]) -> int:
    """Return how many rows stand above the header, if they are clearly no part of the table."""
    rows = [[cell for cell in row if cell] for row in grid[:SAMPLE_ROWS]]
    names = [{cell for cell in row if cell in expected_names and _is_word(cell)} for row in rows]
    if names[0] and (len(rows[0]) > 1 or len(grid[0]) <= 2):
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
            evidence = _evidence(grid[start:])
            if evidence and Evidence.VALUE not in evidence:
                return start
    return 0


def skip_hint(line: int) -> str:
    return f"if the table starts on line {line}, give it as `{{path: FILE, skip: {line - 1}}}`"


def has_header(grid: Grid, lines: np.ndarray, file: str, expected_names: Collection[str]) -> bool:
    """Whether the first row is a header. Raise if that is unclear: a guess could lose a row."""
    first = grid[0]
    if len(grid) > 1 and any(cell in expected_names and _is_word(cell) for cell in first):
        return True
    _check_no_title(grid, lines, file)
    evidence = _evidence(grid)
    if evidence and Evidence.VALUE not in evidence:
        return True
    if evidence == {Evidence.VALUE} and not _counts_columns(first):
        return False
    if len(grid) == 1:
        return all(map(_is_word, first))
    raise input_error(
        f"cannot tell whether this row is a header or data: {quoted(', '.join(first))}",
        Place(file, int(lines[0])),
        help="say which, with `{path: FILE, header: true}` or `header: false`",
    )


def _evidence(grid: Grid) -> set[Evidence]:
    columns = zip(*grid, strict=True)
    return {_classify(column[0], column[1:]) for column in columns} - {Evidence.NOTHING}


def _classify(first: str, below: Sequence[str]) -> Evidence:
    values = {cell: n for cell, n in Counter(below[:SAMPLE_ROWS]).items() if not is_na(cell)}
    if is_na(first) or not values:
        return Evidence.NOTHING
    if sum(count for cell, count in values.items() if _is_word(cell)) <= sum(values.values()) / 2:
        return Evidence.NAME if _is_word(first) else Evidence.VALUE
    if first in below:
        return Evidence.VALUE
    return Evidence.UNIQUE_WORD if min(values.values()) > 1 else Evidence.NOTHING


def _check_no_title(grid: Grid, lines: np.ndarray, file: str) -> None:
    """Raise for a likely title. A spreadsheet pads one with empty cells to the width of a row."""
    is_full = [sum(map(bool, row)) > len(row) / 2 for row in grid[:SAMPLE_ROWS]]
    start = is_full.index(True) if any(is_full) else 0
    if start and all(_is_word(cell) for cell in grid[start] if cell):
        raise input_error(
            f"this row looks like a title: {quoted(' '.join(filter(None, grid[0])))}",
            Place(file, int(lines[0])),
            help=f"{skip_hint(int(lines[start]))}; if it starts here, set `header`",
        )


def _counts_columns(row: Sequence[str]) -> bool:
    """Whether a row reads 0, 1, 2..., which is how pandas heads unnamed columns."""
    cells = [cell for cell in row if cell]
    return len(cells) > 2 and cells == [str(position) for position in range(len(cells))]


def _is_word(cell: str) -> bool:
    return bool(cell) and math.isnan(parse_number(cell)) and not is_number(cell)
