"""A CSV or TSV file as named columns."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from netcli.datasets.column import LARGEST_NUMBER, Column, quoted
from netcli.datasets.reading.delimited import Grid, parse_grid
from netcli.datasets.reading.header import has_header
from netcli.datasets.reading.layout import column_name
from netcli.errors import Place, input_error, listed
from netcli.spec.sources import FileSource


@dataclass(frozen=True)
class Table:
    file: str
    header: tuple[str, ...] | None
    body: Grid

    @property
    def width(self) -> int:
        return self.body.cells.width

    def columns(self, positions: Sequence[int]) -> list[Column]:
        texts = self.body.cells[:, list(positions)]
        numbers = texts.cast(pl.Float64, strict=False)
        empty = texts.select(pl.all() == "")
        return [
            self._column(*parts) for parts in zip(positions, texts, numbers, empty, strict=True)
        ]

    def content(self) -> bytes:
        """The cells in one spelling, however the file was saved."""
        return self.body.cells.write_csv(include_header=False).encode()

    def _column(
        self, position: int, texts: pl.Series, numbers: pl.Series, empty: pl.Series
    ) -> Column:
        name = column_name(self.header, position)
        return Column.of_texts(name, self.file, self.body.lines, texts.to_list())


def parse_table(
    content: bytes, source: FileSource, expected_names: Collection[str], is_series: bool
) -> Table:
    """`expected_names` are columns that the caller will ask for, which give a header away."""
    file = str(source.path)
    grid = parse_grid(content, file, source.separator, source.skip, is_series)
    if not (has_header(grid, file, expected_names) if source.header is None else source.header):
        return Table(file, None, grid)
    written = grid.cells.row(0)
    header = tuple(name or column_name(None, position) for position, name in enumerate(written))
    _require_distinct(header, Place(file, int(grid.lines[0])))
    body = grid.take(slice(1, None))
    if body.cells.is_empty():
        raise input_error("this table has a header but no rows", Place(file))
    repeats = body.cells.select(
        pl.all_horizontal(pl.nth(position) == name for position, name in enumerate(written))
    ).to_series()
    # Numbered columns may be matched by an honest row of numbers.
    if repeats.any() and not all(name.isdigit() for name in written):
        line = int(body.lines[repeats.arg_true()[0]])
        raise input_error("this row repeats the header", Place(file, line), help="remove it")
    return Table(file, header, body)


def _require_distinct(header: tuple[str, ...], place: Place) -> None:
    positions: dict[str, list[str]] = {}
    for position, name in enumerate(header):
        positions.setdefault(name, []).append(str(position))
    for name, found in positions.items():
        if len(found) > 1:
            raise input_error(
                f"the header has {quoted(name)} at positions {listed(found)}, counting from 0",
                place,
                help="give each column a name of its own",
            )
