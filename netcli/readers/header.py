"""Finding the row on which a table starts, and the rows that name its columns."""

import math
import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from itertools import pairwise

import numpy as np

from netcli.errors import Place, counted, input_error, quoted
from netcli.readers.amounts import parse_amount
from netcli.readers.column import is_na, parse_number
from netcli.readers.names import LEVEL_SEPARATOR, spellings
from netcli.readers.notation import is_number
from netcli.readers.table import TableOptions

SAMPLE_ROWS = 100
SAMPLE_COLUMNS = 100
MAX_HEADER_ROWS = 4
MIN_CODES = 10

_DATE = re.compile(r"\d{1,4}[-/.]\d\d?[-/.]\d{1,4}\b.*")
_CODE = re.compile(r"[\d/@]")
_DASHES = re.compile("[-=_\u2013\u2014]+")  # a rule under the names, or "no unit"
_YEAR = re.compile(r"(?:19|20)\d\d")
_UNNAMED = re.compile(r"Unnamed: \d+_level_\d+")  # as pandas writes an empty level

Grid = Sequence[Sequence[str]]  # rows of equal width


class Evidence(Enum):
    """What a cell of the first row looks like, compared with the cells below it."""

    NAME = auto()  # a word above numbers
    UNIQUE_WORD = auto()  # the only word of its column that does not recur
    VALUE = auto()  # a number above numbers, or a word that recurs
    NOTHING = auto()


@dataclass(frozen=True)
class Heading:
    """The top of a table, below any title."""

    rows: range  # of the header, if `is_header`; otherwise the first row
    is_header: bool | None  # None if only `has_header` can tell
    names: list[str]
    expected_names: set[str]  # as this file spells them
    decisions: list[str]


def find_heading(grid: Grid, lines: np.ndarray, options: TableOptions) -> Heading:
    expected, given, decisions = {*options.expected_names}, options.header, []
    expected |= _respelled_names(grid, expected) if options.revision > 1 else set()
    start = 0 if given is False else count_title_rows(grid, expected)
    rows, is_header = range(start, start + (given or 1)), None if given is None else bool(given)
    if given not in (False, True) and options.revision > 1:
        found = _header_rows(grid, lines, start, options.missing)
        if not found and not start and (below := _first_full_row(grid)):
            found = _header_rows(grid, lines, below, options.missing)
            start = found.start
        if given is None and found:
            rows, is_header = found, True
        elif given and len(found) > 1:
            rows = range(found.start, found.start + given)
    rows = range(rows.start, min(rows.stop, len(grid)))
    names = _joined_names(grid[rows.start : rows.stop]) if len(rows) > 1 else [*grid[start]]
    if rows.start:
        decisions.append(
            f"skipped {counted(rows.start, 'row')} above the header, starting with "
            f"{quoted(' '.join(filter(None, grid[0])))}; `skip` sets where the table starts"
        )
    if len(rows) > 1 and not given:
        example = quoted(max(names, key=len))
        decisions.append(
            f"{len(rows)} rows as the header, with names such as {example}; `header` sets how many"
        )
    return Heading(rows, is_header, names, expected, decisions)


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


def _respelled_names(grid: Grid, names: Collection[str]) -> set[str]:
    """Return the cells near the top that are `names` in another spelling, and do not recur."""
    if not names or set(grid[0]) >= set(names):
        return set()
    keys, counts = (
        spellings(names),
        Counter(cell for row in grid[:SAMPLE_ROWS] for cell in set(row)),
    )
    top = {cell for row in grid[: 2 * MAX_HEADER_ROWS] for cell in row if counts[cell] == 1}
    return {cell for cell in top if _is_word(cell) and keys & spellings([cell])}


def _header_rows(grid: Grid, lines: np.ndarray, start: int, missing: Collection[str]) -> range:
    """Return the rows of a header that takes in row `start`; none if there is no clear one.

    Groups may stand above the names, and further names or units below them.
    """
    rows = [
        ["" if cell in missing else _as_value(cell) for cell in row[:SAMPLE_COLUMNS]]
        for row in grid[: start + SAMPLE_ROWS]
    ]
    first, end = start, start + 1
    while (
        end - first < MAX_HEADER_ROWS and end + 1 < len(rows) and lines[end] == lines[end - 1] + 1
    ):
        if not _continues(rows[first:end], rows[end], rows[end + 1 :]):
            break
        end += 1
    while end - first < MAX_HEADER_ROWS and first and lines[first] == lines[first - 1] + 1:
        if not _heads(rows[first - 1], rows[first]):
            break
        first -= 1
    is_clear = end - first > 1 or _is_clear_header(rows[start], rows[end:])
    return range(first, end) if is_clear else range(0)


def _is_clear_header(row: Sequence[str], below: Grid) -> bool:
    """Whether a row has words above numbers. Beside those may be years, or `0`, `1`, `2`..."""
    if not below or not any(map(_is_word, row)):
        return False
    row = _with_named_years(row, below)
    found = list(map(_classify, row, zip(*below, strict=True)))
    if Evidence.VALUE not in found:
        return Evidence.NAME in found or any(map(_names_codes, row, zip(*below, strict=True)))
    if Evidence.NAME not in found:
        return False
    numbers = [cell for cell in row if cell and not _is_word(cell)]
    # A column may be named for one of its values, as `spam` is.
    has_distinct_names = found.count(Evidence.NAME) > 1 and len(set(row)) == len(row)
    return _counts_columns(numbers) if numbers else has_distinct_names


def _names_codes(first: str, below: Sequence[str]) -> bool:
    """Whether a plain word or a year stands above many cells such as `AK-1` or a URL."""
    values = [cell for cell in below if not is_na(cell)]
    is_name = not is_na(first) and (not _CODE.search(first) or bool(_YEAR.fullmatch(first)))
    return is_name and len(values) >= MIN_CODES and all(map(_CODE.search, values))


def _joined_names(rows: Grid) -> list[str]:
    """Return names such as `Size / width`. A group's name reaches over the empty cells after it."""
    levels = [["" if _UNNAMED.fullmatch(cell) else cell for cell in row] for row in rows]
    for at, level in enumerate(levels[:-1]):
        if at + 2 == len(levels) and not any(levels[-1][1:]):
            continue  # the last row only names pandas' index
        for position in range(1, len(level)) if not _has_repeats(rows[at]) else ():
            is_in_group = all(x[position] == x[position - 1] for x in levels[:at])
            has_both_below = all(
                any(x[i] for x in levels[at + 1 :]) for i in (position - 1, position)
            )
            if not level[position] and is_in_group and has_both_below:
                level[position] = level[position - 1]
    columns = (map(_without_brackets, cells) for cells in zip(*levels, strict=True))
    return [
        LEVEL_SEPARATOR.join(dict.fromkeys(x for x in cells if x and not _DASHES.fullmatch(x)))
        for cells in columns
    ]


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


def _continues(header: Grid, row: Sequence[str], below: Grid) -> bool:
    """Whether a row under a header holds more names or units, rather than values."""
    upper, columns = header[-1], list(zip(*below, strict=True))
    if len(row) < 2 or not all(_is_word(cell) or _YEAR.fullmatch(cell) for cell in upper if cell):
        return False
    if all(_DASHES.fullmatch(x) and x not in y for x, y in zip(row, columns, strict=True) if x):
        return any(row)
    fills_gaps = any(row[at] and not x[at] for x in header for at in range(1, len(row)))
    has_groups = fills_gaps or any(map(_has_repeats, header))
    row = _with_named_years(row, below) if has_groups else row
    found = [
        Evidence.VALUE if cell in cells and not is_na(cell) else _classify(cell, cells)
        for cell, cells in zip(row, columns, strict=True)
    ]
    if Evidence.VALUE in found:
        return False
    if len(header) > 1 and not any(row[1:]):  # the name of pandas' index
        return not upper[0] or has_groups
    names = {cell for cell, own in zip(row, found, strict=True) if own is Evidence.NAME}
    if has_groups:
        return bool(names) or Evidence.UNIQUE_WORD in found
    # One word above numbers could be a placeholder, such as `unknown`, in an ordinary row.
    others = (x for x, above in zip(row, upper, strict=True) if x not in names and x != above)
    return len(names) > 1 or (bool(names) and all(map(is_na, others)))


def _heads(row: Sequence[str], names: Sequence[str]) -> bool:
    """Whether a row above a header names groups of its columns, rather than being a title."""
    filled = [position for position, cell in enumerate(row) if cell]
    if not all(_is_word(row[at]) or _YEAR.fullmatch(row[at]) for at in filled) or filled in (
        [],
        [0],
    ):
        return False
    if _has_repeats(row) or len(set(names)) < len(names) or any(not names[at] for at in filled):
        return True
    return len(filled) > 1 and filled != [0, 1] and not any(row[at].endswith(":") for at in filled)


def _has_repeats(row: Sequence[str]) -> bool:
    return any(left and left == right for left, right in pairwise(row))


def _with_named_years(row: Sequence[str], below: Grid) -> list[str]:
    """Return the row with each year made a word, if there are several above other numbers."""
    years = [
        position
        for position, cell in enumerate(row)
        if _YEAR.fullmatch(cell)
        and 2 * sum(bool(_YEAR.fullmatch(x[position])) for x in below) < len(below)
    ]
    are_names = len({row[position] for position in years}) > 1
    return [f"year {x}" if are_names and at in years else x for at, x in enumerate(row)]


def _as_value(cell: str) -> str:
    """Return a plain number in place of an amount or a date."""
    return "0" if _is_word(cell) and (parse_amount(cell) or _DATE.fullmatch(cell)) else cell


def _without_brackets(cell: str) -> str:
    return cell[1:-1] if re.fullmatch(r"\([^()]*\)|\[[^][]*\]", cell) else cell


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
    start = _first_full_row(grid)
    if start and all(_is_word(cell) for cell in grid[start] if cell):
        raise input_error(
            f"this row looks like a title: {quoted(' '.join(filter(None, grid[0])))}",
            Place(file, int(lines[0])),
            help=f"{skip_hint(int(lines[start]))}; if it starts here, set `header`",
        )


def _first_full_row(grid: Grid) -> int:
    rows = enumerate(grid[:SAMPLE_ROWS])
    return next((at for at, row in rows if sum(map(bool, row)) > len(row) / 2), 0)


def _counts_columns(row: Sequence[str]) -> bool:
    """Whether a row reads 0, 1, 2..., which is how pandas heads unnamed columns."""
    cells = [cell for cell in row if cell]
    return len(cells) > 2 and cells == [str(position) for position in range(len(cells))]


def _is_word(cell: str) -> bool:
    return bool(cell) and math.isnan(parse_number(cell)) and not is_number(cell)
