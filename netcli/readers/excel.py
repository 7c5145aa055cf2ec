"""Reading a sheet of an Excel workbook. A row's line is its row number."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from netcli.errors import Place, did_you_mean, input_error, listed, quoted
from netcli.readers.delimited import open_records
from netcli.readers.files import read_bytes
from netcli.readers.frames import format_errors, to_text, without_midnight
from netcli.readers.records import Records, read_records
from netcli.readers.table import TableFile, TableOptions
from netcli.system.extras import from_extra


def open_workbook(path: Path, options: TableOptions) -> TableFile:
    """Open a sheet. Like a CSV file it may have a title and empty rows, so it is read as one."""
    cells, notes = _read_sheet(path, options.sheet)
    content = cells.slice(options.skip).write_csv(include_header=False).encode()

    def records() -> Iterator[Records]:
        for block in read_records(iter([content] if content else []), ",", str(path), 1):
            yield replace(block, lines=np.arange(len(block)) + options.skip + 1)

    table = open_records(records(), records, str(path), options, separator="")
    table.notes[:0] = notes
    return table


def _read_sheet(path: Path, sheet: int | str | None) -> tuple[pl.DataFrame, list[str]]:
    with from_extra("excel", "reading an Excel file", Place(str(path))):
        import fastexcel

    with format_errors(path, "Excel", fastexcel.FastExcelError):
        book = fastexcel.read_excel(read_bytes(path))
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
    return pl.DataFrame([_cell_texts(*pair) for pair in zip(texts, numbers, strict=True)]), notes


def _cell_texts(texts: pl.Series, numbers: pl.Series) -> pl.Series:
    """Undo fastexcel's rounding of numbers to 9 decimals, and its dating of times to 1899."""
    is_rounded = (texts.cast(pl.Float64, strict=False) != numbers).fill_null(False)
    texts = to_text(to_text(numbers).zip_with(is_rounded, texts)).rename(texts.name)
    return without_midnight(texts.str.replace(r"^1899-12-31 (\d\d:)", "$1"))
