"""A table in any format: its header, and its rows a block at a time."""

import unicodedata
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from itertools import chain, islice

import numpy as np
import polars as pl

from netcli.datasets.column import parse_number, quoted
from netcli.datasets.reading import typed
from netcli.datasets.reading.delimited import read_delimited
from netcli.datasets.reading.files import suffix_of
from netcli.datasets.reading.frames import read_frame
from netcli.datasets.reading.grid import Grid
from netcli.datasets.reading.header import has_header, skip_hint, title_rows
from netcli.datasets.reading.layout import column_name
from netcli.errors import InputError, Place, counted, input_error, listed
from netcli.spec.sources import FileSource, MemorySource

JSON_LINES_SUFFIXES = (".jsonl", ".ndjson")
RECORD_READERS = {
    **dict.fromkeys(JSON_LINES_SUFFIXES, typed.read_json_lines),
    ".parquet": typed.read_parquet,
    ".pq": typed.read_parquet,
}
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")


@dataclass(frozen=True)
class Table:
    file: str
    header: tuple[str, ...] | None
    width: int
    body: Iterator[Grid]
    is_all_text: bool  # or else its format has numbers of its own
    notes: tuple[str, ...]  # what was skipped or assumed
    nested: set[int] = field(default_factory=set)  # columns that cannot be used
    # A reader that will want some columns' text saves time by adding them here before it starts.
    spelled: set[int] = field(default_factory=set)
    separator: str = ""
    empty_lines: list[int] = field(default_factory=list)  # of the rows that `body` has dropped


def open_table(
    source: FileSource,
    expected_names: Collection[str],
    may_be_lone: bool,
    unique_names: Collection[str] | None = None,
) -> Table:
    """`expected_names` are columns that the caller will ask for, which give a header away.

    Unless the table `may_be_lone`, a single column means that the separator was not found.
    Given `unique_names`, the header may repeat any other.
    """
    file, suffix = str(source.path), suffix_of(source.path)
    if isinstance(source, MemorySource):
        _refuse_options(source, "separator", "skip", "sheet")
        table = _of_records(read_frame(source.content), file, unique_names)
        return table if source.content.array is None else replace(table, header=None)
    if suffix in RECORD_READERS:
        _refuse_options(source, "separator", "skip", "sheet")
        return _of_records(RECORD_READERS[suffix](source.path), file, unique_names)
    spelled: set[int] = set()
    if suffix in WORKBOOK_SUFFIXES:
        _refuse_options(source, "separator")
        sheet, notes = typed.read_sheet(source.path, source.sheet, source.skip)
        grids, separator = iter([sheet]), ""
    else:
        _refuse_options(source, "sheet")
        grids, separator = read_delimited(
            source.path, source.separator, source.skip, spelled, expected_names
        )
        notes = []

    first, top = _first_rows(grids, source)
    if source.header is not False and (start := title_rows(top, expected_names)):
        title = quoted(" ".join(filter(None, top.cells.row(0))))
        notes.append(
            f"skipped {counted(start, 'row')} above the header, starting with {title}; "
            f"`skip: {top.lines[start] - 1}` confirms that"
        )
        top = top.take(slice(start, None))
    width = _filled_width(top)
    if separator and width < _usual(top.widths):  # a last column may be empty only at the top
        again, _ = read_delimited(source.path, separator, source.skip, set())
        width = min(max([width, *map(_filled_width, islice(again, 1, None))]), _usual(top.widths))
    frame = _Frame(file, separator, width, _usual(top.widths))
    empty_lines: list[int] = []
    if width == 1 and (may_be_lone or top.cells.item(0, 0) in expected_names):
        rest = _lone_column(
            chain([first.take(np.flatnonzero(first.lines >= top.lines[0]))], grids), frame
        )
    else:
        frame.require_top(top)
        empty_lines += np.setdiff1d(first.lines[first.lines > top.lines[0]], top.lines).tolist()
        later = (frame.checked(_without_empty_rows(grid, empty_lines)) for grid in grids)
        rest = filter(None, chain([top.narrowed(width)], later))

    top, header = next(rest), None
    if has_header(top, file, expected_names) if source.header is None else source.header:
        header = _header(top.cells.row(0), Place(file, int(top.lines[0])), unique_names)
        body = _below_header(top, rest, file)
    else:
        body = chain([top], rest)
    body = _at_least_one(body, file)
    return Table(
        file,
        header,
        width,
        body,
        bool(separator),
        tuple(notes),
        spelled=spelled,
        separator=separator,
        empty_lines=empty_lines,
    )


def _without_empty_rows(grid: Grid, empty_lines: list[int]) -> Grid:
    if len(filled := grid.without_empty_rows()) < len(grid):
        empty_lines += np.setdiff1d(grid.lines, filled.lines).tolist()
    return filled


@dataclass(frozen=True)
class _Frame:
    """The widths that the top of a table sets for all its rows."""

    file: str
    separator: str  # none in a workbook
    width: int
    written: int  # the cells of a row, with any empty ones that end it

    def require_top(self, top: Grid) -> None:
        is_odd = top.widths != self.written
        # A header may differ from its rows by a final separator alone.
        is_odd[0] &= min(top.widths[0], self.written) < self.width
        if is_odd.any():
            start = f"{skip_hint(int(top.lines[is_odd.argmin()]))}; or else " if is_odd[0] else ""
            raise self._odd_row(top, int(is_odd.argmax()), start)
        if self.width == 1:
            hint = 'say what parts its cells, as in `{path: FILE, separator: " "}`'
            raise input_error(
                f"this table has only one column, starting with {quoted(top.cells.item(0, 0))}",
                Place(self.file, int(top.lines[0])),
                help=hint if self.separator else "check that `sheet` names the right sheet",
            )

    def checked(self, grid: Grid) -> Grid:
        if (is_odd := grid.widths != self.written).any():
            raise self._odd_row(grid, int(is_odd.argmax()))
        return self.narrowed(grid)

    def narrowed(self, grid: Grid) -> Grid:
        if grid.cells.width > self.width and (beyond := grid.filled()[:, self.width :]).any():
            raise input_error(
                f"this row has a value beyond the table's {counted(self.width, 'column')}",
                Place(self.file, int(grid.lines[beyond.any(axis=1).argmax()])),
                help="remove it, or name its column in a header",
            )
        return grid.narrowed(self.width)

    def _odd_row(self, grid: Grid, row: int, other_hint: str = "") -> InputError:
        width = int(grid.widths[row])
        text = quoted(self.separator.join(grid.as_text().cells.row(row)[:width]))
        return input_error(
            f"this row has {counted(width, 'cell')}, where most have {self.written:,}: {text}",
            Place(self.file, int(grid.lines[row])),
            help=f"{other_hint}mend or remove the row; a cell that holds "
            f"{quoted(self.separator)} needs quotes",
        )


def _refuse_options(source: FileSource, *options: str) -> None:
    for option in source.table_options:
        if option in options:
            raise input_error(
                f"`{option}` does not apply to a file of this format",
                Place(str(source.path)),
                help=f"remove `{option}`",
            )


def _of_records(records: typed.Records, file: str, unique_names: Collection[str] | None) -> Table:
    names = [unicodedata.normalize("NFC", name.strip()) for name in records.names]
    header, body = _header(names, Place(file), unique_names), _at_least_one(records.grids, file)
    if not header:
        raise input_error("this file has no rows", Place(file))
    return Table(file, header, len(header), body, False, records.notes, records.nested)


def _first_rows(grids: Iterator[Grid], source: FileSource) -> tuple[Grid, Grid]:
    """The first block that holds anything, with its empty rows and without."""
    for grid in grids:
        if grid.cells.width and len(top := grid.without_empty_rows()):
            return grid.as_text(), top.as_text()
    after = f" after the {counted(source.skip, 'line')} that `skip` passes over"
    raise input_error(
        f"this file has no rows{after if source.skip else ''}", Place(str(source.path))
    )


def _filled_width(grid: Grid) -> int:
    """A separator that ends each row adds no column."""
    return int(np.flatnonzero(grid.filled().any(axis=0)).max(initial=-1)) + 1


def _usual(widths: np.ndarray) -> int:
    counts = np.bincount(widths)
    return int(np.flatnonzero(counts == counts.max())[-1])


def _lone_column(grids: Iterator[Grid], frame: _Frame) -> Iterator[Grid]:
    """An empty line is a missing value, unless no value follows it."""
    held: list[Grid] = []
    for grid in map(frame.narrowed, grids):
        if len(rows := np.flatnonzero(grid.filled())):
            yield from filter(None, [*held, grid.take(slice(rows[-1] + 1))])
            held, grid = [], grid.take(slice(rows[-1] + 1, None))
        held.append(grid)


def _header(
    written: Collection[str], place: Place, unique_names: Collection[str] | None
) -> tuple[str, ...]:
    header = tuple(name or column_name(None, position) for position, name in enumerate(written))
    positions: dict[str, list[str]] = {}
    for position, name in enumerate(header):
        positions.setdefault(name, []).append(str(position))
    for name, found in positions.items():
        if len(found) > 1 and (unique_names is None or name in unique_names):
            raise input_error(
                f"the header has {quoted(name)} at positions {listed(found)}, counting from 0",
                place,
                help="give each column a name of its own",
            )
    return header


def _below_header(top: Grid, rest: Iterator[Grid], file: str) -> Iterator[Grid]:
    written = top.cells.row(0)
    for grid in chain([top.take(slice(1, None))], rest):
        # Numbered columns may be matched by an honest row of numbers.
        repeats = pl.repeat(not all(name.isdigit() for name in written), len(grid), eager=True)
        for column, name in zip(grid.cells, written, strict=True):
            if not repeats.any():
                break
            number = parse_number(name) if name else None
            repeats &= column.eq_missing(name if column.dtype == pl.String else number)
        if repeats.any():
            line = int(grid.lines[repeats.arg_true()[0]])
            raise input_error("this row repeats the header", Place(file, line), help="remove it")
        yield grid


def _at_least_one(grids: Iterator[Grid], file: str) -> Iterator[Grid]:
    grids = filter(None, grids)
    if (first := next(grids, None)) is None:
        raise input_error("this table has a header but no rows", Place(file))
    return chain([first], grids)
