"""Delimited text (CSV, TSV) to a grid of text cells, each row with its line in the file."""

import csv
import io
import re
from dataclasses import dataclass

import numpy as np
import polars as pl

from netcli.datasets.column import quoted
from netcli.datasets.reading.files import decode
from netcli.errors import InputError, Place, counted, input_error

SEPARATORS = ",;\t|"
SAMPLE_LINES = 30
SAMPLE_CHARACTERS = 20_000


@dataclass(frozen=True)
class Grid:
    cells: pl.DataFrame  # stripped text, empty where missing
    lines: np.ndarray  # the line on which each row starts
    widths: np.ndarray  # the number of cells written in each row, before padding

    def take(self, rows: np.ndarray | slice) -> "Grid":
        return Grid(self.cells[rows], self.lines[rows], self.widths[rows])


def parse_grid(
    content: bytes, file: str, separator: str | None, skip: int, is_series: bool = False
) -> Grid:
    """The rows that hold anything, checked to be of one width. Only a series may be one column."""
    lines = decode(content, file).split("\n")[skip:]
    if not any(line.strip() for line in lines):
        raise _no_rows(file, skip)
    separator = separator or _detect_separator(lines)
    if separator == '"' or separator in "\r\n" or not separator.isascii():
        raise input_error(f"{quoted(separator)} cannot be a `separator`", Place(file))
    grid = _split_regular(lines, separator, skip) or _split_loose(lines, separator, skip, file)

    cells = grid.cells.select(pl.all().str.strip_chars().fill_null(""))
    filled = cells.select(pl.all() != "").to_numpy()
    if not filled.any():
        raise _no_rows(file, skip)
    rows = np.flatnonzero(filled.any(axis=1))
    used = np.flatnonzero(filled.any(axis=0))  # a separator that ends each row adds no column
    if is_series and not used[-1]:  # in a lone column, an empty line is a missing value
        return Grid(cells[:, :1], grid.lines, grid.widths).take(slice(rows[0], rows[-1] + 1))
    grid = Grid(cells[:, : int(used[-1]) + 1], grid.lines, grid.widths).take(rows)
    _require_one_width(grid, file, separator)
    return grid


def skip_cure(line: int) -> str:
    """How to make a table start on `line`."""
    return f"if the table starts on line {line}, give it as `{{path: FILE, skip: {line - 1}}}`"


def _detect_separator(lines: list[str]) -> str:
    sample = "\n".join([line for line in lines if line.strip()][:SAMPLE_LINES])
    sample = sample[:SAMPLE_CHARACTERS]
    candidates = sorted(filter(sample.count, SEPARATORS), key=sample.count, reverse=True) or [","]
    if len(candidates) == 1:
        return candidates[0]
    import clevercsv  # slow to import, and most files offer only one candidate

    dialect = clevercsv.Detector().detect(sample, delimiters=candidates)
    return dialect.delimiter if dialect and dialect.delimiter else candidates[0]


def _split_regular(lines: list[str], separator: str, skip: int) -> Grid | None:
    """The fast way, for files whose quotes each enclose one whole cell on one line."""
    series = pl.Series(lines, dtype=pl.String)
    mark = rf"\x{ord(separator):02x}"
    cell = f'(?:"(?:[^"]|"")*"|[^"{mark}]*)'
    if not series.str.contains(f"^{cell}(?:{mark}{cell})*$").all():
        return None
    unquoted = series.str.replace_all('"[^"]*"', "")
    widths = unquoted.str.count_matches(separator, literal=True).to_numpy().astype(np.int64) + 1
    # Polars takes the width from the first row, and pads the rest to it.
    header = separator.join(map(str, range(widths.max())))
    text = "\n".join([header, *lines, ""])
    cells = pl.read_csv(text.encode(), separator=separator, infer_schema=False)
    return Grid(cells, np.arange(len(lines)) + skip + 1, widths)


def _split_loose(lines: list[str], separator: str, skip: int, file: str) -> Grid:
    """For line breaks in cells, spaces around quotes and inch marks, which Polars misreads."""
    in_cell = f"[^{re.escape(separator)}\\n]"
    # The csv module forgives spaces before a quoted cell, but not after it.
    text = re.sub(f'(?<!{in_cell}) *("(?:[^"]|"")*+") *(?!{in_cell})', r"\1", "\n".join(lines))
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
    rows, starts = [], [skip + 1]
    try:
        for row in reader:
            rows.append(row)
            starts.append(skip + reader.line_num + 1)
    except csv.Error:
        raise input_error(
            f"a quote does not close where its cell ends: {quoted(lines[starts[-1] - skip - 1])}",
            Place(file, starts[-1]),
            help='put quotes around the whole cell, and write a quote inside it as `""`',
        ) from None
    widths = np.array([len(row) for row in rows])
    width = int(widths.max())
    cells = pl.DataFrame(
        [row + [""] * (width - len(row)) for row in rows],
        schema={str(position): pl.String for position in range(width)},
        orient="row",
    )
    return Grid(cells, np.array(starts[:-1]), widths)


def _require_one_width(grid: Grid, file: str, separator: str) -> None:
    counts = np.bincount(grid.widths)
    usual = int(np.flatnonzero(counts == counts.max())[-1])
    is_odd = grid.widths != usual
    # A header may differ from its rows by a final separator alone.
    is_odd[0] &= min(grid.widths[0], usual) < grid.cells.width
    if is_odd.any():
        row = int(is_odd.argmax())
        width = int(grid.widths[row])
        cure = f"mend or remove the row; a cell that holds {quoted(separator)} needs quotes"
        if row == 0:
            cure = f"{skip_cure(int(grid.lines[is_odd.argmin()]))}; or else {cure}"
        text = quoted(separator.join(grid.cells.row(row)[:width]))
        raise input_error(
            f"this row has {counted(width, 'cell')}, where most have {usual:,}: {text}",
            Place(file, int(grid.lines[row])),
            help=cure,
        )
    if grid.cells.width == 1:
        raise input_error(
            f"this table has only one column, starting with {quoted(grid.cells.item(0, 0))}",
            Place(file, int(grid.lines[0])),
            help='say what parts its cells, as in `{path: FILE, separator: " "}`',
        )


def _no_rows(file: str, skip: int) -> InputError:
    after = f" after the {counted(skip, 'line')} that `skip` passes over" if skip else ""
    return input_error(f"this file has no rows{after}", Place(file))
