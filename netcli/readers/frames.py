"""Reading Parquet files and data frames, with the cells that a clean CSV file would hold."""

import datetime
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from netcli.errors import Place, input_error, quoted
from netcli.readers.column import Cells, NumberCells, TextCells
from netcli.readers.files import PACKED_SUFFIXES, read_bytes
from netcli.readers.footer import TAIL_ROWS, Footer, count_footer_rows
from netcli.readers.json_tables import clean_text
from netcli.readers.names import LEVEL_SEPARATOR
from netcli.readers.splitter import exact_numbers, text_cells, usable_numbers
from netcli.readers.table import (
    WHOLE_FILE,
    Span,
    Table,
    TableFile,
    TableOptions,
    checked_header,
    no_rows_error,
)

BLOCK_CELLS = 2**20
MIN_BLOCK_ROWS = 2048
TEXT_BLOCK_BYTES = 2**23
MIN_LONG_TEXT_BYTES = 256  # of a row's texts, on average
FOOTER_COLUMNS = 100  # enough to tell a row of totals
PANDAS_INDEX = "__index_level_0__"
NESTED = (list, tuple, set, dict, bytes, np.ndarray)


def open_parquet(path: Path, options: TableOptions, span: Span = WHOLE_FILE) -> TableFile:
    """Open a Parquet file. A row's line is its number, from 1."""
    # Polars would take a relative name such as `file:/x` for an address.
    source = read_bytes(path) if path.suffix.lower() in PACKED_SUFFIXES else path.absolute()
    with format_errors(path, "Parquet", pl.exceptions.PolarsError):
        frame = pl.scan_parquet(source, glob=False, hive_partitioning=False)
        schema, height = dict(frame.collect_schema()), frame.select(pl.len()).collect().item()
    has_index = schema.pop(PANDAS_INDEX, None) is not None

    def batches(start: int, end: int, rows: int) -> Iterator[pl.DataFrame]:
        with format_errors(path, "Parquet", pl.exceptions.PolarsError):
            for batch in frame.slice(start, end - start).collect_batches(chunk_size=rows):
                yield batch.drop(PANDAS_INDEX, strict=False)

    table = _open(list(schema), list(schema.values()), height, batches, str(path), options, span)
    table.decisions += [f"left out pandas' row index, {quoted(PANDAS_INDEX)}"] * has_index
    return table


def open_frame(frame: Any, file: str, options: TableOptions) -> TableFile:
    """Open a pandas or Polars data frame, a dict of vectors or a matrix. None needs pyarrow.

    A pandas index is a column only if it has a name.
    """
    if is_matrix := isinstance(frame, np.ndarray):
        frame = pl.from_numpy(frame, orient="row")
    if isinstance(frame, pl.DataFrame | pl.LazyFrame | dict):
        cells = pl.DataFrame(frame) if isinstance(frame, dict) else frame.lazy().collect()
        names = cells.columns
    else:
        levels = enumerate(frame.index.names)
        named = {name: at for at, name in levels if name is not None and name not in frame.columns}
        columns = [(name, frame.index.get_level_values(at)) for name, at in named.items()]
        columns += frame.items()
        names = [_name_of(name) if options.revision > 1 else str(name) for name, _ in columns]
        cells = pl.DataFrame({str(at): _from_pandas(x) for at, (_, x) in enumerate(columns)})

    def batches(start: int, end: int, rows: int) -> Iterator[pl.DataFrame]:
        return cells[start:end].iter_slices(rows)

    table = _open(names, cells.dtypes, cells.height, batches, file, options)
    table.header = None if is_matrix else table.header
    return table


def _open(
    names: list[str],
    dtypes: list[pl.DataType],
    height: int,
    batches: Callable[[int, int, int], Iterable[pl.DataFrame]],
    file: str,
    options: TableOptions,
    span: Span = WHOLE_FILE,
) -> TableFile:
    header, decisions = checked_header(map(clean_text, names), Place(file), options.unique_names)
    if not height or not header:
        message = "this table has a header but no rows" if header else "this file has no rows"
        raise no_rows_error(file, message)
    nested = {at for at, x in enumerate(dtypes) if x.is_nested() or x in (pl.Binary, pl.Object)}
    size = max(BLOCK_CELLS // len(header), MIN_BLOCK_ROWS)
    # A block's times lose their midnight together, so nothing may cut through such a block.
    has_times = any(isinstance(x, pl.Datetime) for x in dtypes)
    if pl.String in dtypes and height > 8 * MIN_BLOCK_ROWS and not has_times:
        size = min(size, _text_block_rows(pl.concat(batches(0, MIN_BLOCK_ROWS, size))) or size)

    def texts(start: int) -> Iterator[tuple[str, ...]]:
        for batch in batches(start, height, size):
            shown = (
                x for at, x in enumerate(batch.get_columns()[:FOOTER_COLUMNS]) if at not in nested
            )
            yield from zip(
                *(to_text(x).fill_null("").str.strip_chars() for x in shown), strict=True
            )

    first = max(height - TAIL_ROWS, 0)
    tail = list(texts(first)) if options.footer_rows is None else []
    footer = Footer(tail, lambda: texts(0), not first, options.categories)
    end = height - count_footer_rows(footer, range(1, height + 1), options, decisions)
    if end < 1:
        raise input_error("`footer` leaves this file no rows", Place(file))
    step = size if has_times else 1
    start, end = (end if x == 1 else min(round(x * end / step) * step, end) for x in span)

    def read(positions: Sequence[int], as_text: Collection[int]) -> Iterator[Table]:
        line = start + 1
        for batch in batches(start, end, size) if start < end else ():
            columns, blank = batch.get_columns(), TextCells([""], np.zeros(len(batch), np.int32))
            cells = {
                at: blank if at in nested else _cells(columns[at], at in as_text)
                for at in positions
            }
            if len(batch):
                yield Table(cells, np.arange(line, line := line + len(batch)))

    return TableFile(
        file,
        header,
        len(header),
        read,
        estimated_rows=end - start,
        nested=nested,
        decisions=decisions,
    )


def _text_block_rows(head: pl.DataFrame) -> int | None:
    """Return how many rows a block should have, if the first rows hold long texts."""
    lengths = (x.str.len_bytes().sum() for x in head.get_columns() if x.dtype == pl.String)
    if (row_bytes := int(sum(lengths)) // len(head)) < MIN_LONG_TEXT_BYTES:
        return None
    return max(TEXT_BLOCK_BYTES // row_bytes, MIN_BLOCK_ROWS)


def _cells(values: pl.Series, as_text: bool) -> Cells:
    if not as_text and (values.dtype.is_integer() or values.dtype == pl.Float64):
        numbers = exact_numbers(values if values.dtype.is_integer() else values.fill_nan(None))
        if numbers is not None:
            return NumberCells(numbers)
    texts = to_text(values)
    is_single = not as_text and values.dtype == pl.Float32  # by way of text, so that 0.1 stays 0.1
    if is_single and (numbers := usable_numbers(texts.cast(pl.Float64))) is not None:
        return NumberCells(numbers)
    return text_cells(texts)


def to_text(values: pl.Series) -> pl.Series:
    """Return the values as a CSV file would hold them. A duration is in seconds."""
    if values.dtype.is_float():
        return values.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    if isinstance(values.dtype, pl.Datetime):
        zone = "%:z" if values.dtype.time_zone else ""
        return without_midnight(values.dt.to_string(f"%Y-%m-%d %H:%M:%S%.f{zone}"))
    if values.dtype == pl.Duration:
        return to_text(values.dt.total_seconds(fractional=True))
    return values.cast(pl.String).str.normalize("NFC").str.replace_all("\0", "")


def without_midnight(texts: pl.Series) -> pl.Series:
    """Return times that all fall on midnight as dates."""
    moments = texts.filter(texts.str.contains(r"^\d{4}-\d\d-\d\d \d\d:"))
    if moments.is_empty() or not moments.str.ends_with(" 00:00:00").all():
        return texts
    return texts.str.strip_suffix(" 00:00:00")


@contextmanager
def format_errors(path: Path, name: str, errors: type[Exception]) -> Iterator[None]:
    """Report a library's failure to read a file of the format `name`."""
    try:
        yield
    except (errors, OSError, pl.exceptions.PanicException) as error:
        cause = str(error).partition("\n")[0]
        raise input_error(
            f"this is not a whole {name} file: {cause}",
            Place(str(path)),
            help="save or download it again; a CSV file needs a name that ends in .csv",
        ) from None


def _name_of(label: object) -> str:
    """Join the levels of a pandas MultiIndex, as those of a file's header are."""
    levels = label if isinstance(label, tuple) else (label,)
    return LEVEL_SEPARATOR.join(dict.fromkeys(filter(None, map(str, levels))))


def _from_pandas(values: Any) -> pl.Series:
    """Convert a pandas column: numbers and times at once, and anything else cell by cell."""
    missing = np.asarray(values.isna())
    dtype = getattr(values.dtype, "numpy_dtype", values.dtype)  # of a nullable type
    if isinstance(dtype, np.dtype) and dtype.kind in "iuf" and dtype.itemsize <= 8:
        numbers = values.to_numpy(dtype.newbyteorder("="), na_value=0)
        return pl.Series(numbers).set(pl.Series(missing), None)
    if isinstance(values.dtype, np.dtype) and dtype.kind in "mM":
        return pl.Series(values.to_numpy().astype(f"{dtype.kind}8[us]"))  # Polars has no seconds
    cells = [None if is_missing else x for x, is_missing in zip(values, missing, strict=True)]
    types = set(map(type, cells)) - {type(None)}
    if any(issubclass(each, NESTED) for each in types):
        return pl.repeat(None, len(cells), dtype=pl.Binary, eager=True)
    if all(issubclass(each, datetime.timedelta) for each in types):
        return pl.Series(cells, dtype=pl.Duration)
    return pl.Series([None if x is None else _object_text(x) for x in cells], dtype=pl.String)


def _object_text(cell: object) -> str:
    text = clean_text(str(cell))
    return text.removesuffix(".0") if isinstance(cell, float | np.floating) else text
