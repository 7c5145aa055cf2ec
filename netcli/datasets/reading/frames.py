"""A pandas or Polars data frame, as the table that it would be saved as. Neither needs pyarrow."""

import datetime
from collections.abc import Iterable
from typing import Any

import numpy as np
import polars as pl

from netcli.datasets.reading.typed import Records, batch_rows, typed_records, whole_text
from netcli.spec.sources import InMemory

NESTED = (list, tuple, set, dict, bytes, np.ndarray)


def read_frame(content: InMemory) -> Records:
    """A row's line is its number, from 1. A pandas index is a column only if it has a name."""
    frame = content.frame
    if content.array is not None:
        frame = pl.from_numpy(content.array, orient="row")
    elif content.named is not None:
        frame = pl.DataFrame(content.named)
    if isinstance(frame, pl.DataFrame | pl.LazyFrame):
        cells = frame.lazy().collect()
        names = cells.columns
    else:
        levels = enumerate(frame.index.names)
        named = {name: at for at, name in levels if name is not None and name not in frame.columns}
        columns = [(name, frame.index.get_level_values(at)) for name, at in named.items()]
        columns += frame.items()
        names = [whole_text(str(name)) for name, _ in columns]
        cells = pl.DataFrame({str(at): _series(values) for at, (_, values) in enumerate(columns)})
    return typed_records(names, cells.dtypes, cells.iter_slices(batch_rows(cells.width)))


def _series(values: Any) -> pl.Series:
    """Of a pandas column. Numbers and times go whole, and the rest cell by cell."""
    gaps = np.asarray(values.isna())
    dtype = getattr(values.dtype, "numpy_dtype", values.dtype)  # a nullable type has a plain twin
    if isinstance(dtype, np.dtype) and dtype.kind in "iuf" and dtype.itemsize <= 8:
        numbers = values.to_numpy(dtype.newbyteorder("="), na_value=0)
        return pl.Series(numbers).set(pl.Series(gaps), None)
    if isinstance(values.dtype, np.dtype) and dtype.kind in "mM":
        return pl.Series(values.to_numpy().astype(f"{dtype.kind}8[us]"))  # Polars has no seconds
    return _cells(values, gaps)


def _cells(values: Iterable[object], gaps: np.ndarray) -> pl.Series:
    cells = [None if is_gap else cell for cell, is_gap in zip(values, gaps, strict=True)]
    kinds = set(map(type, cells)) - {type(None)}
    if any(issubclass(kind, NESTED) for kind in kinds):
        return pl.repeat(None, len(cells), dtype=pl.Binary, eager=True)
    if all(issubclass(kind, datetime.timedelta) for kind in kinds):
        return pl.Series(cells, dtype=pl.Duration)
    return pl.Series([None if cell is None else _spelt(cell) for cell in cells], dtype=pl.String)


def _spelt(cell: object) -> str:
    text = whole_text(str(cell))
    return text.removesuffix(".0") if isinstance(cell, float | np.floating) else text
