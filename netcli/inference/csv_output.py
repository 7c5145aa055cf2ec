"""Writing predictions as CSV."""

import csv
import math
from collections.abc import Iterable, Sequence
from itertools import groupby
from types import SimpleNamespace
from typing import IO

import numpy as np

from netcli.inference.outputs import PredictionChunk, flatten_columns
from netcli.readers.column import parse_number

BLOCK_CELLS = 2**20  # formatted at a time
MIN_POLARS_CELLS = 100_000  # fewer take less time than importing it
_FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r")


def escape_formula(cell: str) -> str:
    """Prefix an apostrophe if a spreadsheet would run `cell` as a formula.

    Numbers such as `-1` and single characters such as `+` are harmless, so they are unchanged.
    """
    is_risky = cell.startswith(_FORMULA_PREFIXES) and len(cell) > 1
    return f"'{cell}" if is_risky and math.isnan(parse_number(cell)) else cell


def write_csv(chunks: Iterable[PredictionChunk], file: IO[str]) -> int:
    """Write predictions as CSV, and return the number of rows."""
    written = 0
    for chunk in chunks:
        columns = flatten_columns(chunk.columns)
        if not written:
            file.write(_format_texts([np.array([name]) for name in columns])[0] + "\n")
        count, size = len(next(iter(columns.values()))), max(1, BLOCK_CELLS // len(columns))
        for start in range(0, count, size):
            block = (column[start : start + size] for column in columns.values())
            parts = [
                _format_texts(list(run)) if is_text else format_many_numbers(list(run))
                for is_text, run in groupby(block, lambda column: column.dtype.kind in "OU")
            ]
            file.writelines(",".join(row) + "\n" for row in zip(*parts, strict=True))
        written += count
    return written


def format_numbers(columns: Sequence[np.ndarray]) -> list[str]:
    """Return a line of CSV for each row, with the fewest digits that give each number back."""
    return list(map(",".join, zip(*(x.astype(np.str_).tolist() for x in columns), strict=True)))


def format_many_numbers(columns: Sequence[np.ndarray]) -> list[str]:
    """Like `format_numbers`, but ten times as fast on a large block."""
    is_large = len(columns) * len(columns[0]) >= MIN_POLARS_CELLS
    if not (is_large and all(x.dtype.kind == "f" and np.isfinite(x).all() for x in columns)):
        return format_numbers(columns)
    import polars as pl

    frame = pl.DataFrame({str(at): np.ascontiguousarray(x) for at, x in enumerate(columns)})
    return frame.write_csv(include_header=False).splitlines()


def _format_texts(columns: Sequence[np.ndarray]) -> list[str]:
    lines: list[str] = []
    writer = csv.writer(SimpleNamespace(write=lines.append))
    writer.writerows(zip(*(map(escape_formula, x.tolist()) for x in columns), strict=True))
    return [line.removesuffix("\r\n") for line in lines]
