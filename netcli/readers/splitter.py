"""Splitting a large file's blocks with Polars, which reads plain numbers without making text."""

import math
import re
from collections.abc import Collection, Sequence

import numpy as np
import polars as pl

from netcli.readers.column import (
    MAX_NUMBER,
    Cells,
    NumberCells,
    TextCells,
    canonical,
    is_na,
    parse_number,
)
from netcli.readers.notation import shown_marks
from netcli.readers.records import Records
from netcli.readers.table import TableOptions

SAMPLE_TEXTS = 200
MIN_CODE_DIGITS = 3
MAX_EXACT_INTEGER = 2**53

_WHITESPACE = "".join(filter(str.isspace, map(chr, range(0x3001))))  # Polars' own set is smaller
_INTEGER = "^-?[0-9]{1,15}$"


class Splitter:
    """Reads as numbers the columns that held plain numbers so far, and the others as text.

    A column of integers is parsed as such, so that a later `1.200` is noticed and left as text: its
    dot may mark thousands.
    """

    def __init__(self, head: dict[int, Cells], as_text: Collection[int], options: TableOptions):
        self.head = dict(head)
        self._options = options
        self._markers = {marker.strip() for marker in options.missing}
        self._types: dict[int, type[pl.DataType]] = {}  # of the columns of numbers
        self._has_markers: set[int] = set()  # which Polars could not parse
        for position, cells in head.items():
            if position not in as_text and isinstance(cells, TextCells):
                self.head[position] = self._start(position, cells)

    def cast(self, position: int, cells: Cells) -> Cells:
        """Convert a block that was split elsewhere. Once this gives text, the column is text."""
        if isinstance(cells, NumberCells):
            if self._types.get(position) != pl.Float64:
                self._types[position] = pl.Float64 if (cells.values % 1 > 0).any() else pl.Int64
            return cells
        if all(map(self._is_marker, cells.texts)):  # which say nothing of the column's type
            return NumberCells(cells.numbers(slice(None)), _words(cells))
        if position not in self._types:
            return self._start(position, cells)
        return self._cast(position, pl.Series(cells.texts)[cells.codes])

    def split(self, block: Records) -> dict[int, Cells]:
        types = {at: dtype for at, dtype in self._types.items() if at not in self._has_markers}
        if pl.Int64 in types.values() and _has_negative_zero(block.content):
            types = {at: dtype for at, dtype in types.items() if dtype != pl.Int64}
        try:
            frame = self._read(block, types)
        except pl.exceptions.PolarsError:
            frame, types = self._read(block, {}), {}
        cells: dict[int, Cells] = {}
        for position, series in zip(sorted(self.head), frame.get_columns(), strict=True):
            if position not in types:
                cells[position] = self._cast(position, series)
            elif (numbers := exact_numbers(series)) is not None:
                cells[position] = NumberCells(numbers)
            else:  # such as `nan`, `inf` or a long id
                self._has_markers.add(position)
        return cells if len(cells) == len(self.head) else self.split(block)

    def _read(self, block: Records, types: dict[int, type[pl.DataType]]) -> pl.DataFrame:
        names = [str(at) for at in range(max(int(block.widths.max()), max(self.head) + 1))]
        # Without a header, Polars skips empty lines at the start and takes some text for zlib.
        header = block.separator.join(names).encode() + b"\n"
        return pl.read_csv(
            header + block.content,
            separator=block.separator,
            schema={name: types.get(at, pl.String) for at, name in enumerate(names)},
            columns=sorted(self.head) if len(self.head) < len(names) else None,
        )

    def _start(self, position: int, cells: TextCells) -> Cells:
        """Choose a column's type from its first cells, and return those as that type."""
        if self._are_codes(cells) or not (dtype := self._number_type(cells.texts[:SAMPLE_TEXTS])):
            return cells
        self._types[position] = dtype
        return self._cast_head(position, cells)

    def _cast_head(self, position: int, cells: TextCells) -> Cells:
        """Convert the first block's text. A wide table has too few rows there for Polars to pay."""
        if len(cells.texts) > SAMPLE_TEXTS:
            return self._cast(position, pl.Series(cells.texts)[cells.codes])
        if words := _words(cells):
            self._has_markers.add(position)
        return NumberCells(cells.numbers(slice(None)), words)

    def _cast(self, position: int, series: pl.Series) -> Cells:
        """Convert text to numbers, unless the column holds others. It is then text from here on."""
        if position not in self._types:
            return text_cells(series)
        series = series.str.strip_chars(_WHITESPACE).fill_null("")
        numbers = series.cast(pl.Float64, strict=False).to_numpy()
        is_number = np.abs(numbers) <= MAX_NUMBER
        words = text_cells(series.set(pl.Series(is_number), ""))
        dtype: type[pl.DataType] | None = self._types.pop(position)
        if dtype == pl.Int64:
            fractions = series.filter(pl.Series(is_number) & ~series.str.contains(_INTEGER))
            if len(fractions):
                dtype = self._number_type(fractions.head(SAMPLE_TEXTS).to_list())
        if dtype is None or not all(map(self._is_marker, words.texts)):
            return text_cells(series)
        self._types[position] = dtype
        if not any(words.texts):
            return NumberCells(numbers)
        self._has_markers.add(position)
        return NumberCells(np.where(is_number, numbers, np.nan), words)

    def _number_type(self, texts: Sequence[str]) -> type[pl.DataType] | None:
        """Return the type that reads these cells beyond doubt, if there is one."""
        values = [text for text in texts if not self._is_marker(text)]
        if not values or any(math.isnan(parse_number(text)) for text in values):
            return None
        if all(re.match(_INTEGER, text) for text in values):
            return pl.Int64
        has_point = self._options.decimal != "," and shown_marks(values) == "."
        return pl.Float64 if has_point else None

    def _are_codes(self, cells: TextCells) -> bool:
        """Whether numbers may be labels, whose spelling matters: `007`, or a repeated `1.50`."""
        texts = [text for text in cells.texts[:SAMPLE_TEXTS] if not self._is_marker(text)]
        if all(map(str.isdigit, texts)):
            widths = set(map(len, texts))
            is_padded = any(text[0] == "0" and text[1:] for text in texts)
            return is_padded or (len(widths) == 1 and min(widths) >= MIN_CODE_DIGITS)
        repeat = len(cells.texts) <= min(len(cells.codes) / 2, SAMPLE_TEXTS)
        return repeat and any(text != canonical(str(parse_number(text))) for text in texts)

    def _is_marker(self, text: str) -> bool:
        return is_na(text) or text in self._markers


def _words(cells: TextCells) -> TextCells | None:
    """Return the cells with the numbers emptied, unless that leaves nothing."""
    words = [x if math.isnan(parse_number(x)) else "" for x in cells.texts]
    return TextCells(words, cells.codes) if any(words) else None


def _has_negative_zero(content: bytes) -> bool:
    """Whether `-0` occurs, whose sign an integer would lose. A regex would hold the GIL."""
    data = np.frombuffer(content, np.uint8)
    is_found = data[:-2] == ord("-")
    is_found &= data[1:-1] == ord("0")
    is_found &= data[2:] != ord(".")
    following = data[2:][is_found]
    return bool(((following < ord("1")) | (following > ord("9"))).any())


def exact_numbers(series: pl.Series) -> np.ndarray | None:
    """Return `usable_numbers`, or None if they are integers that float64 would round."""
    numbers = usable_numbers(series)
    if numbers is not None and series.dtype.is_integer():
        return None if (np.abs(numbers) >= MAX_EXACT_INTEGER).any() else numbers
    return numbers


def usable_numbers(series: pl.Series) -> np.ndarray | None:
    """Return float64 with NaN for null, or None if a value is NaN or too large for float32."""
    numbers = series.cast(pl.Float64).to_numpy()
    if not series.has_nulls():
        is_usable = -MAX_NUMBER <= numbers.min(initial=0) <= numbers.max(initial=0) <= MAX_NUMBER
    else:
        is_usable = np.count_nonzero(np.abs(numbers) <= MAX_NUMBER) == series.count()
    return numbers if is_usable else None


def text_cells(series: pl.Series) -> TextCells:
    """Dictionary-encode a column of strings. Cells are stripped, and a null one is empty."""
    series = series.fill_null("") if series.has_nulls() else series
    distinct = series.unique(maintain_order=True)
    codes = series.cast(pl.Enum(distinct)).to_physical().to_numpy().astype(np.int32)
    return TextCells(list(map(str.strip, distinct.to_list())), codes)
