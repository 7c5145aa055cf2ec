"""Reading a sheet of an Excel workbook. A row's line is its row number."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from netcli.errors import Place, counted, did_you_mean, input_error, listed, quoted
from netcli.readers.delimited import open_records
from netcli.readers.files import read_bytes
from netcli.readers.frames import format_errors, to_text, without_midnight
from netcli.readers.records import Records, read_records
from netcli.readers.sheet_layout import Merged, SheetLayout, read_layout
from netcli.readers.table import TableFile, TableOptions
from netcli.system.extras import from_extra


def open_workbook(path: Path, options: TableOptions) -> TableFile:
    """Open a sheet. Like a CSV file it may have a title and empty rows, so it is read as one."""
    cells, layout, decisions = _read_sheet(path, options.sheet)
    if options.revision > 1 and (merged := _spreading(cells, layout)):
        cells = _filled(cells, merged)
        decisions.append(
            f"{counted(len(merged), 'merged cell')} as filling every cell in its range"
        )
    content = cells.slice(options.skip).write_csv(include_header=False).encode()

    def records() -> Iterator[Records]:
        for block in read_records(iter([content] if content else []), ",", str(path), 1):
            yield replace(block, lines=np.arange(len(block)) + options.skip + 1)

    table = open_records(records(), records, str(path), options, separator="")
    table.decisions[:0], table.is_sheet, table.percent = decisions, True, layout.percent
    return table


def _read_sheet(path: Path, sheet: int | str | None) -> tuple[pl.DataFrame, SheetLayout, list[str]]:
    with from_extra("excel", "reading an Excel file", Place(str(path))):
        import fastexcel

    with format_errors(path, "Excel", fastexcel.FastExcelError):
        book = fastexcel.read_excel(content := read_bytes(path))
        names, decisions = book.sheet_names, []
        if sheet is None:
            sheets = (book.load_sheet(name, header_row=None, dtypes="string") for name in names)
            shown = [each for each in sheets if each.height and each.visible == "visible"]
            shown.sort(key=lambda each: min(each.height, each.width) < 2)  # notes come last
            sheet, *others = [each.name for each in shown] or names[:1]
            if others:
                unread = listed(map(quoted, others), "or", most=5)
                decisions.append(f"the sheet {quoted(sheet)}; `sheet` chooses {unread}")
        elif sheet not in (*names, *range(-len(names), len(names))):
            raise input_error(
                f"this workbook has no sheet {quoted(str(sheet))}",
                Place(str(path)),
                help=did_you_mean(str(sheet), names) or f"it has {listed(map(quoted, names))}",
            )
        name = names[sheet] if isinstance(sheet, int) else sheet
        texts = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
        numbers = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="float")
        pairs = zip(texts.to_polars(), numbers.to_polars(), strict=True)
    start = texts.selected_columns[0].absolute_index if texts.width else 0
    layout = read_layout(content, name).from_column(start)
    return pl.DataFrame([_cell_texts(*pair) for pair in pairs]), layout, decisions


def _spreading(cells: pl.DataFrame, layout: SheetLayout) -> list[Merged]:
    """Return the merged cells that hold a value, except for titles and notes across a row."""
    if not layout.merged or cells.is_empty():
        return []
    counts = cells.select(pl.sum_horizontal(pl.all().is_not_null())).to_series()
    return [
        (rows, columns)
        for rows, columns in layout.merged
        if rows.start < cells.height
        and 0 <= columns.start < cells.width
        and cells[rows.start, columns.start] is not None
        and not (columns.start == 0 and len(columns) > 1 and counts[rows.start] == 1)
    ]


def _filled(cells: pl.DataFrame, merged: list[Merged]) -> pl.DataFrame:
    grid = cells.to_numpy()
    for rows, columns in merged:
        grid[rows.start : rows.stop, columns.start : columns.stop] = grid[rows.start, columns.start]
    return pl.DataFrame(
        {str(at): pl.Series(x.tolist(), dtype=pl.String) for at, x in enumerate(grid.T)}
    )


def _cell_texts(texts: pl.Series, numbers: pl.Series) -> pl.Series:
    """Undo fastexcel's rounding of numbers to 9 decimals, and its dating of times to 1899."""
    is_rounded = (texts.cast(pl.Float64, strict=False) != numbers).fill_null(False)
    texts = to_text(to_text(numbers).zip_with(is_rounded, texts)).rename(texts.name)
    return without_midnight(texts.str.replace(r"^1899-12-31 (\d\d:)", "$1"))
