"""Writing predictions as an Excel workbook, in which every text stays text."""

import io
import math
import tempfile
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import numpy as np

from netcli.errors import InputError, input_error, quoted
from netcli.inference.outputs import PredictionChunk, flatten_columns
from netcli.system.extras import from_extra

SHEET = "predictions"
MAX_ROWS, MAX_COLUMNS, MAX_TEXT_LENGTH = 2**20 - 1, 2**14, 2**15 - 1  # Excel's own limits
MIN_WIDTH, MAX_WIDTH = 12, 40  # of a column, in characters


def write_excel(chunks: Iterable[PredictionChunk], file: IO[bytes]) -> int:
    """Write one sheet, and return the number of rows."""
    with from_extra("excel", "writing an Excel workbook"):
        import xlsxwriter

    # A zip archive must seek, which a pipe cannot.
    count, content = 0, io.BytesIO()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        book = xlsxwriter.Workbook(content, {"constant_memory": True, "tmpdir": folder})
        sheet, as_text = book.add_worksheet(SHEET), book.add_format({"num_format": "@"})
        sheet.freeze_panes(1, 0)
        for columns in (flatten_columns(each.columns) for each in chunks):
            if len(columns) > MAX_COLUMNS:
                raise _limit_error(f"{MAX_COLUMNS:,} columns")
            if count + len(next(iter(columns.values()))) > MAX_ROWS:
                raise _limit_error(f"{MAX_ROWS:,} rows")
            if not count:
                for at, name in enumerate(columns):
                    sheet.set_column(at, at, np.clip(len(name) + 2, MIN_WIDTH, MAX_WIDTH))
                _write_row(sheet, 0, list(columns), book.add_format({"bold": True}))
            for cells in zip(*map(_cells, columns.values()), strict=True):
                _write_row(sheet, count := count + 1, cells, as_text)
        book.close()
    file.write(content.getbuffer())
    return count


def read_excel_names(path: Path) -> list[str]:
    """Return the headings of a workbook that has only the sheet that `write_excel` makes."""
    with from_extra("excel", "writing an Excel workbook"):
        import fastexcel

    with suppress(fastexcel.FastExcelError):
        if (book := fastexcel.read_excel(path.read_bytes())).sheet_names == [SHEET]:
            return [each.name for each in book.load_sheet(0, n_rows=0).available_columns()]
    return []


def _cells(column: np.ndarray) -> Any:
    """By way of text, a float32 keeps its own few digits."""
    return (column.astype(np.str_).astype(float) if column.dtype == np.float32 else column).tolist()


def _write_row(sheet: Any, row: int, cells: Sequence[str | float], style: Any) -> None:
    for at, cell in enumerate(cells):
        if not isinstance(cell, str):
            if math.isfinite(cell):
                sheet.write_number(row, at, cell)
        elif len(cell) > MAX_TEXT_LENGTH:
            raise _limit_error(f"{MAX_TEXT_LENGTH:,} characters in a cell, unlike {quoted(cell)}")
        elif cell.startswith("<r>") and cell.endswith("</r>"):  # XlsxWriter would take it for XML
            sheet.write_rich_string(row, at, cell[0], cell[1], cell[2:], style)
        elif cell:
            sheet.write_string(row, at, cell, style)


def _limit_error(limit: str) -> InputError:
    return input_error(f"a sheet holds at most {limit}", help="write a .parquet or a .csv file")
