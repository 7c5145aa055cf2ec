"""The `Table` that every reader gives, and the options that say how to read one."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import numpy as np

from netcli.errors import InputError, Place, Problem, input_error, listed, quoted
from netcli.readers.column import Cells, Column, NumberCells, TextCells, factorize
from netcli.readers.names import numbered_repeats
from netcli.readers.packed_texts import Allocate as Allocate
from netcli.readers.packed_texts import TextCollector
from netcli.readers.text import TextFile

# Of the rules for reading a table. A stored run keeps its own, so that it finds the same cells.
# Revision 1 reads `55%` as 55, keeps totals and single quotes, and fills no merged cell.
Revision = Literal[1, 2]
REVISION: Revision = 2

Header = tuple[str, ...] | None
DecimalMark = Literal[".", ","]
Span = tuple[float, float]  # where some rows of a file start and end, as fractions of it
WHOLE_FILE: Span = (0.0, 1.0)


class NoRowsError(InputError):
    """A file is empty, or has only a header. Among several files, that is no error."""


def no_rows_error(file: str, message: str) -> NoRowsError:
    return NoRowsError(Problem(message, Place(file)))


@dataclass(frozen=True)
class TableOptions:
    """How a file is written. Whatever is None is detected."""

    separator: str | None = None
    header: int | None = None  # its rows, so False for none
    skip: int = 0
    footer: int | None = None
    quote: str | None = None
    decimal: DecimalMark | None = None
    sheet: int | str | None = None
    encoding: str | None = None
    trained_encoding: str | None = None  # of the training data
    trained_quotes: Mapping[str, str] = field(default_factory=dict)  # by separator, if given
    categories: Collection[str] = ()  # of the training data, among which may be `Total`
    missing: tuple[str, ...] = ()  # the user's own markers for a missing value
    expected_names: Collection[str] = ()  # columns that will be asked for, which reveal a header
    unique_names: Collection[str] = ()  # that the header must not repeat
    allows_one_column: bool = False  # otherwise one column means that no separator was found
    revision: Revision = REVISION
    part: tuple[int, int] = (0, 1)  # which of how many consecutive parts `read` yields

    @property
    def footer_rows(self) -> int | None:
        return self.footer if self.revision > 1 else self.footer or 0


@dataclass(frozen=True)
class Table:
    """Consecutive rows of a file: the cells of some columns by position, and each row's line.

    `places.py` interprets the lines of a table that has several files.
    """

    cells: dict[int, Cells]
    lines: np.ndarray

    def __len__(self) -> int:
        return len(self.lines)

    def column(self, position: int, name: str, file: str) -> Column:
        return Column(name, file, self.cells[position], self.lines)


@dataclass
class TableFile:
    """An open table: its header has been read, and `read` gives its rows.

    `read(positions, as_text)` yields a `Table` for each block of rows. A column outside `as_text`
    may come as numbers, which is faster but loses how they were spelled.
    """

    file: str
    header: Header
    width: int
    read: Callable[[Sequence[int], Collection[int]], Iterator[Table]]
    separator: str = ""  # empty for a format that has numbers of its own
    encoding: str | None = None  # of the text read so far; None while it is all ASCII
    estimated_rows: int = 0
    nested: Collection[int] = ()  # columns of lists, objects or bytes, whose cells come empty
    is_sheet: bool = False  # of a workbook
    percent: Collection[int] = ()  # the columns that a workbook shows as percentages
    sample: Sequence[str] = ()  # some of the first cells, from every column
    decisions: list[str] = field(default_factory=list)  # what was skipped or assumed
    empty_lines: list[int] = field(default_factory=list)  # of the rows that `read` has dropped
    spare: int = 0  # the empty cells that each row has beyond `width`


def open_text(path: Path, options: TableOptions) -> TextFile:
    return TextFile(path, options.encoding, trained_encoding=options.trained_encoding)


def column_name(header: Header, position: int) -> str:
    return header[position] if header else f"column {position}"


def checked_header(
    written: Iterable[str], place: Place, unique_names: Collection[str]
) -> tuple[tuple[str, ...], list[str]]:
    """Return distinct names, and any decision. Raise if one of `unique_names` is repeated."""
    names = [name or column_name(None, position) for position, name in enumerate(written)]
    header = numbered_repeats(names)
    repeats = {new: old for old, new in zip(names, header, strict=True) if old != new}
    for name in filter(unique_names.__contains__, repeats.values()):
        found = (str(position) for position, each in enumerate(names) if each == name)
        raise input_error(
            f"the header has {quoted(name)} at positions {listed(found)}, counting from 0",
            place,
            help="give each column a name of its own",
        )
    numbered = listed(map(quoted, repeats), most=3)
    return header, [f"numbered the repeated names in the header: {numbered}"] * bool(repeats)


def concatenate(
    tables: Iterable[Table], estimated_rows: int = 0, allocate: Allocate | None = None
) -> Table:
    """Join blocks of rows. Their numbers are copied into one matrix as each block arrives.

    With `allocate`, a column of many long texts is packed into its arrays in the same way.
    """
    texts: dict[int, _TextJoiner] = {}  # for each column that starts as text
    pieces: dict[int, list[Cells]] = {}
    lines: list[np.ndarray] = []
    slots: dict[int, int] = {}  # the row of `matrix` for each column that starts as numbers
    positions: list[int] = []
    matrix, count = np.empty((0, 0)), 0
    for table in tables:
        if not lines:
            positions = list(table.cells)
            numeric = (at for at, cells in table.cells.items() if isinstance(cells, NumberCells))
            slots = {position: slot for slot, position in enumerate(numeric)}
            texts = {at: _TextJoiner(allocate) for at in table.cells if at not in slots}
        if (end := count + len(table)) > matrix.shape[1]:
            capacity = max(end, estimated_rows, 2 * count)
            matrix, filled = (allocate or np.empty)((len(slots), capacity), np.float64), matrix
            if count:
                matrix[:, :count] = filled[:, :count]
        for position, cells in table.cells.items():
            if position in texts:
                texts[position].add(as_text_cells(cells))
                continue
            if isinstance(cells, NumberCells):
                matrix[slots[position], count:end] = cells.values
                cells = NumberCells(_IN_MATRIX, cells.words)
            pieces.setdefault(position, []).append(cells)
        lines.append(table.lines)
        count = end
    bounds = np.cumsum([0, *map(len, lines)]).tolist()
    joined = {
        at: texts.pop(at).join()
        if at in texts
        else _join(pieces[at], matrix[slots[at], :count], bounds)
        for at in positions
    }
    return Table(joined, np.concatenate(lines))


_IN_MATRIX = np.empty(0)


def _join(pieces: list[Cells], values: np.ndarray, bounds: list[int]) -> Cells:
    """Join one column's pieces, whose numbers lie in `values`. One text piece makes it all text."""
    numeric = [piece for piece in pieces if isinstance(piece, NumberCells)]
    if len(numeric) == len(pieces):
        if not any(piece.words for piece in numeric):
            return NumberCells(values)
        blanks = (TextCells([""], np.zeros(size, np.int32)) for size in np.diff(bounds))
        words = [piece.words or blank for piece, blank in zip(numeric, blanks, strict=True)]
        return NumberCells(values, _join_texts(words))
    texts = []
    for piece, start, end in zip(pieces, bounds, bounds[1:], strict=False):
        if isinstance(piece, NumberCells):
            piece = NumberCells(values[start:end], piece.words)
        texts.append(as_text_cells(piece))
    return _join_texts(texts)


def as_text_cells(cells: Cells) -> TextCells:
    if isinstance(cells, TextCells):
        return cells
    return TextCells(*cells.factorize(slice(None)), is_rewritten=not np.isnan(cells.values).all())


def _join_texts(pieces: list[TextCells]) -> TextCells:
    joiner = _TextJoiner(None)
    for piece in pieces:
        joiner.add(piece)
    return joiner.join()


class _TextJoiner:
    """Joins the pieces of a text column, and gives them one dictionary."""

    def __init__(self, allocate: Allocate | None) -> None:
        self._collector = TextCollector(allocate)
        self._pieces: list[tuple[int, np.ndarray]] = []  # where its texts start, and its codes
        self._only: TextCells | None = None  # a lone piece, which needs no joining
        self._is_rewritten = False

    def add(self, piece: TextCells) -> None:
        if not self._only and not self._pieces:
            self._only = piece
            return
        for each in filter(None, (self._only, piece)):
            self._pieces.append((self._collector.count, each.codes))
            self._collector.extend(each.texts)
            self._is_rewritten |= each.is_rewritten
        self._only = None

    def join(self) -> TextCells:
        if self._only:
            return self._only
        texts, renumbered = factorize(self._collector.texts())
        codes = [renumbered[start:][codes] for start, codes in self._pieces]
        return TextCells(texts, np.concatenate(codes), self._is_rewritten)
