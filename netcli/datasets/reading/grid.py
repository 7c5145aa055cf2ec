"""Consecutive rows of a table, in any format."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl


@dataclass(frozen=True)
class Written:
    """Rows as delimited text, from which cells can be read again."""

    content: bytes
    separator: str
    width: int

    def texts(self, positions: list[int] | None = None) -> pl.DataFrame:
        # Polars takes the width from the first row, and pads the rest to it.
        header = self.separator.join(map(str, range(self.width))).encode() + b"\n"
        cells = pl.read_csv(
            header + self.content, separator=self.separator, infer_schema=False, columns=positions
        )
        return stripped(cells)


@dataclass(frozen=True)
class Grid:
    """Columns are named by their positions, and hold stripped text that is empty where missing.

    With `written`, a column of plain numbers may hold float64 instead, which is quicker to read.
    """

    cells: pl.DataFrame
    lines: np.ndarray  # the line on which each row starts
    widths: np.ndarray  # the number of cells written in each row, before padding
    written: Written | None = None

    @staticmethod
    def of_texts(cells: pl.DataFrame, first_line: int) -> "Grid":
        cells = cells.rename({name: str(position) for position, name in enumerate(cells.columns)})
        cells = stripped(cells.select(pl.all().str.normalize("NFC").str.replace_all("\0", "")))
        lines = np.arange(cells.height) + first_line
        return Grid(cells, lines, np.full(cells.height, cells.width))

    def __len__(self) -> int:
        return len(self.lines)

    def take(self, rows: np.ndarray | slice) -> "Grid":
        return Grid(self.as_text().cells[rows], self.lines[rows], self.widths[rows])

    def narrowed(self, width: int) -> "Grid":
        return replace(self, cells=self.cells[:, :width])

    def as_text(self) -> "Grid":
        if self.written is None:
            return self
        return Grid(self.written.texts()[:, : self.cells.width], self.lines, self.widths)

    def as_written(self) -> Written:
        if self.written:
            return self.written
        return Written(self.cells.write_csv(include_header=False).encode(), ",", self.cells.width)

    def filled(self) -> np.ndarray:
        """Whether each cell holds anything."""
        return (
            self.cells.select(pl.col(pl.String) != "", pl.col(pl.Float64).is_not_null())
            .select(self.cells.columns)
            .to_numpy()
        )

    def without_empty_rows(self) -> "Grid":
        texts = [column for column in self.cells if column.dtype == pl.String]
        numbers = [column for column in self.cells if column.dtype != pl.String]
        if any(not c.has_nulls() for c in numbers) or any((c != "").all() for c in texts):
            return self
        is_filled = self.filled().any(axis=1)
        return self if is_filled.all() else self.take(np.flatnonzero(is_filled))


def stripped(cells: pl.DataFrame) -> pl.DataFrame:
    return cells.with_columns(pl.col(pl.String).str.strip_chars().fill_null(""))
