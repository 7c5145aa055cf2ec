"""Parquet, JSON Lines and Excel files, as the text that a clean CSV file would hold."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import polars as pl

from netcli.datasets.column import quoted
from netcli.datasets.reading.files import read_bytes, read_lines
from netcli.datasets.reading.grid import Grid
from netcli.errors import Place, did_you_mean, input_error, listed
from netcli.system.extras import from_extra

BLOCK_CELLS = 2**20
PANDAS_INDEX = "__index_level_0__"


@dataclass(frozen=True)
class Records:
    """A table whose format names its columns."""

    names: tuple[str, ...]
    grids: Iterator[Grid]
    nested: set[int]  # the columns of lists, objects or bytes, whose cells are left empty
    notes: tuple[str, ...] = ()


def read_parquet(path: Path) -> Records:
    """A row's line is its number, from 1."""
    # Polars would take a relative name such as `file:/x` for an address.
    source = read_bytes(path, None) if path.suffix.lower() == ".gz" else path.absolute()
    with _damage(path, "Parquet", pl.exceptions.PolarsError):
        frame = pl.scan_parquet(source, glob=False, hive_partitioning=False)
        schema = dict(frame.collect_schema())
    has_index = schema.pop(PANDAS_INDEX, None) is not None

    def batches() -> Iterator[pl.DataFrame]:
        with _damage(path, "Parquet", pl.exceptions.PolarsError):
            for batch in frame.collect_batches(chunk_size=batch_rows(len(schema))):
                yield batch.drop(PANDAS_INDEX, strict=False)

    notes = (f"left out pandas' row index, {quoted(PANDAS_INDEX)}",) if has_index else ()
    return replace(typed_records(schema, schema.values(), batches()), notes=notes)


def batch_rows(width: int) -> int:
    return 1 + BLOCK_CELLS // max(width, 1)


def typed_records(
    names: Iterable[str], kinds: Iterable[pl.DataType], batches: Iterable[pl.DataFrame]
) -> Records:
    nested = {at for at, x in enumerate(kinds) if x.is_nested() or x in (pl.Binary, pl.Object)}

    def grids() -> Iterator[Grid]:
        line = 1
        for batch in batches:
            texts = [
                pl.repeat("", batch.height, eager=True) if at in nested else _text(values)
                for at, values in enumerate(batch)
            ]
            yield Grid.of_texts(pl.DataFrame({str(i): t for i, t in enumerate(texts)}), line)
            line += batch.height

    return Records(tuple(names), grids(), nested)


def read_json_lines(path: Path) -> Records:
    """The file is read twice, since any line may bring a new key."""
    is_nested: dict[str, bool] = {}
    for block in _objects(path):
        for record in block.values():
            for key, value in record.items():
                is_nested[key] = is_nested.get(key, False) or isinstance(value, dict | list)

    def grids() -> Iterator[Grid]:
        for block in filter(None, _objects(path) if is_nested else ()):
            columns = {
                str(position): [_json_text(record.get(key)) for record in block.values()]
                for position, key in enumerate(is_nested)
            }
            grid = Grid.of_texts(pl.DataFrame(columns), 0)
            grid.lines[:] = list(block)
            yield grid

    nested = {position for position, found in enumerate(is_nested.values()) if found}
    return Records(tuple(is_nested), grids(), nested)


def read_sheet(path: Path, sheet: int | str | None, skip: int) -> tuple[Grid, list[str]]:
    """Every row of a workbook's sheet, whose line is its row number; and what was assumed."""
    with from_extra("excel", "reading an Excel file", Place(str(path))):
        import fastexcel
    with _damage(path, "Excel", fastexcel.FastExcelError):
        book = fastexcel.read_excel(read_bytes(path, None))
        names, notes = book.sheet_names, []
        if sheet is None:
            sheets = (book.load_sheet(name, header_row=None, dtypes="string") for name in names)
            shown = [each for each in sheets if each.height and each.visible == "visible"]
            shown.sort(key=lambda each: min(each.height, each.width) < 2)  # notes come last
            sheet, *others = [each.name for each in shown] or names[:1]
            if others:
                unread = listed(map(quoted, others), "or", most=5)
                notes.append(f"read the sheet {quoted(sheet)}; `sheet` chooses {unread}")
        elif sheet not in (*names, *range(-len(names), len(names))):
            raise input_error(
                f"this workbook has no sheet {quoted(str(sheet))}",
                Place(str(path)),
                help=did_you_mean(str(sheet), names) or f"it has {listed(map(quoted, names))}",
            )
        name = names[sheet] if isinstance(sheet, int) else sheet
        texts = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string").to_polars()
        numbers = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="float").to_polars()
    cells = pl.DataFrame([_sheet_text(*pair) for pair in zip(texts, numbers, strict=True)])
    return Grid.of_texts(cells, 1).take(slice(skip, None)), notes


def _text(values: pl.Series) -> pl.Series:
    if values.dtype.is_float():
        return values.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    if isinstance(values.dtype, pl.Datetime):
        zone = "%:z" if values.dtype.time_zone else ""
        return _without_midnight(values.dt.to_string(f"%Y-%m-%d %H:%M:%S%.f{zone}"))
    if values.dtype == pl.Duration:
        return _text(values.dt.total_seconds(fractional=True))
    return values.cast(pl.String)


def _sheet_text(texts: pl.Series, numbers: pl.Series) -> pl.Series:
    """fastexcel rounds a number to 9 decimals in its text, and dates a time of day to 1899."""
    is_rounded = (texts.cast(pl.Float64, strict=False) != numbers).fill_null(False)
    texts = _text(numbers).zip_with(is_rounded, texts).rename(texts.name)
    return _without_midnight(texts.str.replace(r"^1899-12-31 (\d\d:)", "$1"))


def _without_midnight(texts: pl.Series) -> pl.Series:
    """Moments that all fall on midnight are dates."""
    moments = texts.filter(texts.str.contains(r"^\d{4}-\d\d-\d\d \d\d:"))
    if moments.is_empty() or not moments.str.ends_with(" 00:00:00").all():
        return texts
    return texts.str.strip_suffix(" 00:00:00")


def _objects(path: Path) -> Iterator[dict[int, dict[str, Any]]]:
    """Blocks of objects by line. Numbers keep their text, which Polars' reader would lose."""
    decoder = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str)
    first = 1
    for text in read_lines(path):
        block = {}
        for line, written in enumerate(text.split("\n"), first):
            if not written.strip():
                continue
            try:
                block[line] = decoder.decode(written)
                fault = "" if isinstance(block[line], dict) else "it holds another kind of value"
            except (ValueError, RecursionError) as error:
                fault = getattr(error, "msg", "it is nested too deeply").lower()
            if fault:
                raise input_error(
                    f"this line is not a JSON object ({fault}): {quoted(written)}",
                    Place(str(path), line),
                    help='write one object a line, as in `{"age": 31, "city": "Oslo"}`',
                )
        first += text.count("\n")
        yield block


def _json_text(value: object) -> str:
    if isinstance(value, bool):
        return "true" if value else "false"
    return whole_text(value) if isinstance(value, str) else ""


def whole_text(text: str) -> str:
    """An escape can spell half a character, which is no valid text."""
    return text.encode(errors="replace").decode()


@contextmanager
def _damage(path: Path, kind: str, errors: type[Exception]) -> Iterator[None]:
    try:
        yield
    except (errors, OSError, pl.exceptions.PanicException) as error:
        cause = str(error).partition("\n")[0]
        raise input_error(
            f"this is not a whole {kind} file: {cause}",
            Place(str(path)),
            help="save or download it again; a CSV file needs a name that ends in .csv",
        ) from None
