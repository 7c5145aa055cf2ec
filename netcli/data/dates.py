"""One reading of each date column for a whole source, even one that is read in blocks."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from netcli.data.preprocessor import Preprocessor
from netcli.data.rows import Rows
from netcli.encoders import ColumnsInput, Encoder, Input
from netcli.encoders.columns.date import DateEncoder
from netcli.encoders.date_formats import order_of, split_century
from netcli.encoders.dates import fits, new_format, read_dates
from netcli.errors import quoted
from netcli.readers.column import Column
from netcli.readers.table import Table, concatenate


def training_format(column: Column, rows: Rows) -> str:
    """Return the format of a column of the training source, whose other columns may settle it."""
    time = rows.keys.get("time")
    if time and time.name == column.name and rows.time_format:
        return rows.time_format
    return read_dates(column, None, [*rows.columns, *rows.keys.values()]).format


def with_source_formats(preprocessor: Preprocessor, columns: Sequence[Column]) -> Preprocessor:
    """Return a preprocessor that reads dates as `columns`, those of another source, write them."""
    if not (trained := _date_formats(preprocessor)):
        return preprocessor
    by_name = {column.name: column for column in columns if column.name in trained}

    def adapted_encoder(encoder: Encoder) -> Encoder:
        if not isinstance(encoder, DateEncoder) or encoder.name not in by_name:
            return encoder
        format = new_format(by_name[encoder.name], encoder.full_format, by_name.values())
        return encoder.replace(format=split_century(format)[0])

    def adapted(fitted: Input) -> Input:
        if not isinstance(fitted, ColumnsInput):
            return fitted
        return fitted.replace(columns=tuple(map(adapted_encoder, fitted.columns)))

    return preprocessor.replace(inputs={k: adapted(x) for k, x in preprocessor.inputs.items()})


def blocks_with_formats(
    read_blocks: Callable[[], Iterable[Rows]], preprocessor: Preprocessor
) -> Iterator[tuple[Rows, Preprocessor]]:
    """Yield each block, with `with_source_formats` for the whole source.

    The source's dates are read ahead only once a block does not plainly have the trained formats.
    """
    unsettled = _date_formats(preprocessor)
    for block in read_blocks():
        if not all(fits(x, unsettled[x.name]) for x in block.columns if x.name in unsettled):
            columns = _whole_columns(read_blocks(), list(unsettled))
            trained, preprocessor = preprocessor, with_source_formats(preprocessor, columns)
            block, unsettled = block.with_warnings(*order_warnings(trained, preprocessor)), {}
        yield block, preprocessor


def order_warnings(trained: Preprocessor, adapted: Preprocessor) -> Iterator[str]:
    """Name the columns whose day and month have changed places since training."""
    formats = _date_formats(adapted)
    for name, format in _date_formats(trained).items():
        order = order_of(formats[name])
        if {order, order_of(format)} == {"d", "m"}:
            first = "day" if order == "d" else "month"
            yield f"{quoted(name)} gives the {first} first, unlike in training, and is read so"


def _date_formats(preprocessor: Preprocessor) -> dict[str, str]:
    encoders = (each for fitted in preprocessor.inputs.values() for each in fitted.encoders)
    return {each.name: each.full_format for each in encoders if isinstance(each, DateEncoder)}


def _whole_columns(blocks: Iterable[Rows], names: list[str]) -> list[Column]:
    tables, last = [], []
    for block in blocks:
        last = [column for column in block.columns if column.name in names]
        tables.append(Table(dict(enumerate(column.cells for column in last)), block.lines))
    table = concatenate(tables)
    return [table.column(at, x.name, x.file).with_missing(x.markers) for at, x in enumerate(last)]
