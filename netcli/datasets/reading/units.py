"""Columns such as `55%` or `$85.50`, rewritten without the sign that all their cells share."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

import polars as pl

from netcli.datasets.column import quoted
from netcli.datasets.numeric import GAP_MARKERS, unit_of
from netcli.datasets.reading.grid import Grid
from netcli.datasets.reading.notation import ANY_NOTATION
from netcli.errors import Place, input_error, listed


@dataclass
class Units:
    """A column's first block of values decides whether it has a unit."""

    file: str
    names: Mapping[int, str]  # of the columns that may hold numbers, by position
    missing: tuple[str, ...]
    signs: dict[int, str] = field(default_factory=dict)  # empty for a column with none
    examples: dict[int, str] = field(default_factory=dict)

    def plain(self, grid: Grid) -> Grid:
        for position in self.names.keys() - self.signs.keys():
            self._learn(position, grid.cells.to_series(position))
        if not self.examples:
            return grid
        grid = grid.as_text()
        bare = [self._rewritten(position, grid) for position in self.examples]
        return replace(grid, cells=grid.cells.with_columns(bare))

    def assumptions(self) -> Iterator[str]:
        if self.examples:
            columns = (
                f"{quoted(self.signs[at])} in {quoted(self.names[at])} (as in {quoted(example)})"
                for at, example in sorted(self.examples.items())
            )
            yield f"read the numbers without {listed(columns, most=3)}"

    def _learn(self, position: int, cells: pl.Series) -> None:
        if cells.dtype != pl.String:
            if cells.null_count() < len(cells):
                self.signs[position] = ""
        elif len(values := cells.filter(self._is_value(cells))):
            sign = unit_of(values[0])
            is_shared = bool(sign) and _has_unit(values, sign).all()
            self.signs[position] = sign if is_shared else ""
            if is_shared:
                self.examples[position] = values[0]

    def _rewritten(self, position: int, grid: Grid) -> pl.Series:
        cells, sign = grid.cells.to_series(position), self.signs[position]
        is_value = self._is_value(cells)
        if (is_odd := is_value & ~_has_unit(cells, sign)).any():
            row = is_odd.arg_true()[0]
            raise input_error(
                f"{quoted(self.names[position])} holds numbers such as "
                f"{quoted(self.examples[position])}, but {quoted(cells[row])} is not one",
                Place(self.file, int(grid.lines[row])),
                help=f"write every cell of the column as a number with {quoted(sign)}",
            )
        return _without(cells, sign).zip_with(is_value, cells)

    def _is_value(self, cells: pl.Series) -> pl.Series:
        is_gap = cells.str.to_lowercase().is_in(["", *GAP_MARKERS])
        return ~is_gap & ~cells.is_in(["", *map(str.strip, self.missing)])


def _without(cells: pl.Series, sign: str) -> pl.Series:
    sign = re.escape(sign)
    return cells.str.replace(rf"^([-+\u2212]?){sign}\s*|\s*{sign}$", "${1}")


def _has_unit(cells: pl.Series, sign: str) -> pl.Series:
    bare = _without(cells, sign)
    return (bare != cells) & bare.str.contains(ANY_NOTATION)
