"""A column of cells, each of which can be read as a number or as text."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from netcli.errors import Place
from netcli.readers.packed_texts import PackedTexts, blank_texts, take_texts
from netcli.readers.places import line_name, place_of

MAX_NUMBER = float(np.finfo(np.float32).max)
# Among numbers these mean "missing", in any case. Among words they are words: `NA` is a region.
NA_MARKERS = frozenset({"na", "n/a", "#n/a", "<na>", "nan", "null", "none", "?", "-", "."})
SAMPLE_SIZE = 2_000  # enough cells to infer a type

_NUMBER = re.compile(r"[-+]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?")
_GOLDEN_RATIO = (math.sqrt(5) - 1) / 2
_ALL = slice(None)

Selection = np.ndarray | slice  # indices from 0, or a slice with no step
Factorized = tuple[Sequence[str], np.ndarray]  # distinct texts, and each cell's index among them


@dataclass(frozen=True, eq=False)
class TextCells:
    """Dictionary-encoded text: cell `i` is `texts[codes[i]]`."""

    texts: Sequence[str]  # a list, or `PackedTexts` if they are large
    codes: np.ndarray
    is_rewritten: bool = False  # whether some numbers have lost the text that the file has

    @cached_property
    def _values(self) -> np.ndarray:
        return np.fromiter(map(parse_number, self.texts), np.float64, len(self.texts))

    @cached_property
    def _is_empty(self) -> np.ndarray:
        return ~np.fromiter(map(bool, self.texts), bool, len(self.texts))

    @cached_property
    def _has_empty(self) -> bool:
        return "" in self.texts

    @cached_property
    def has_words(self) -> bool:
        return any(text and math.isnan(parse_number(text)) for text in self.texts)

    @cached_property
    def na_words(self) -> list[str]:
        return [text for text in self.texts if len(text) < 5 and text.lower() in NA_MARKERS]

    def numbers(self, rows: Selection) -> np.ndarray:
        return np.asarray(self._values[self.codes[rows]])

    def is_empty(self, rows: Selection) -> np.ndarray:
        codes = self.codes[rows]
        return np.asarray(self._is_empty[codes] if self._has_empty else np.zeros(len(codes), bool))

    def factorize(self, rows: Selection) -> Factorized:
        codes = self.codes[rows]
        if len(codes) < len(self.texts):
            present, codes = np.unique(codes, return_inverse=True)
        else:
            # A few texts mostly all occur in the first rows.
            is_present = np.bincount(codes[:SAMPLE_SIZE], minlength=len(self.texts)) > 0
            if is_present.all():
                return self.texts[:], codes.astype(np.intp)
            is_present = np.bincount(codes, minlength=len(self.texts)) > 0
            present, codes = np.flatnonzero(is_present), (np.cumsum(is_present) - 1)[codes]
        return take_texts(self.texts, present), codes


@dataclass(frozen=True, eq=False)
class FileCells(TextCells):
    """Cells that come with the content of the files that they name. No disk is read for them."""

    contents: Mapping[str, bytes] = field(default_factory=dict)  # by text


@dataclass(frozen=True, eq=False)
class DocumentCells(TextCells):
    """Cells that each hold a whole text file, and so are free text whatever they look like."""


@dataclass(frozen=True, eq=False)
class NumberCells:
    """Cells stored as numbers, with NaN for the others. `words` has the text of those, if any."""

    values: np.ndarray
    words: TextCells | None = None

    @property
    def has_words(self) -> bool:
        return self.words is not None

    @property
    def na_words(self) -> list[str]:
        return self.words.na_words if self.words else []

    def numbers(self, rows: Selection) -> np.ndarray:
        return np.asarray(self.values[rows], np.float64)

    def is_empty(self, rows: Selection) -> np.ndarray:
        is_nan = np.isnan(self.values[rows])
        return np.asarray(is_nan & self.words.is_empty(rows) if self.words else is_nan)

    def factorize(self, rows: Selection) -> Factorized:
        distinct, codes = np.unique(values := self.values[rows], return_inverse=True)
        texts = ["" if np.isnan(value) else canonical(str(value)) for value in distinct]
        if self.words is None:
            return texts, codes
        words, word_codes = self.words.factorize(rows)
        codes = np.where(np.isnan(values), len(texts) + word_codes, codes)
        return TextCells([*texts, *words], codes).factorize(_ALL)


Cells = TextCells | NumberCells


@dataclass(frozen=True, eq=False)
class Column:
    """A named view of cells. `take` and `with_missing` give new views, and copy no cell."""

    name: str
    file: str
    cells: Cells
    cell_lines: np.ndarray
    rows: Selection | None = None  # None for all
    markers: frozenset[str] = frozenset()  # values that count as missing

    @staticmethod
    def from_texts(texts: Sequence[str], name: str = "", file: str = "") -> "Column":
        return Column(name, file, TextCells(*factorize(texts)), np.zeros(len(texts), np.int64))

    @staticmethod
    def from_array(values: np.ndarray, name: str = "", file: str = "") -> "Column":
        if values.dtype.kind == "U":
            return Column.from_texts(np.strings.strip(values).tolist(), name, file)
        return Column(name, file, NumberCells(values), np.zeros(len(values), np.int64))

    def __len__(self) -> int:
        return len(self.rows if isinstance(self.rows, np.ndarray) else self.lines)

    @property
    def lines(self) -> np.ndarray:
        """Each cell's line in the file, or 0 if the file has no lines."""
        return np.asarray(self.cell_lines[self._selection])

    @property
    def numbers(self) -> np.ndarray:
        """The cells as float64, with NaN where one is missing or is not a number."""
        numbers = self.cells.numbers(self._selection)
        if marked := self._marked_numbers:
            return np.where(np.isin(numbers, marked), np.nan, numbers)
        return numbers

    @property
    def missing(self) -> np.ndarray:
        """Whether each cell is empty or holds one of the `markers`."""
        missing = self.cells.is_empty(self._selection)
        if self.markers:
            numbers = self.cells.numbers(self._selection)
            missing = missing | np.isin(numbers, self._marked_numbers)
            if len(words := np.flatnonzero(np.isnan(numbers) & ~missing)):
                texts, codes = self.cells.factorize(self._within(words))
                missing[words] = np.array([text in self.markers for text in texts])[codes]
        return missing

    @property
    def word_rows(self) -> np.ndarray:
        """The indices of the cells that hold something other than a number."""
        if not self.cells.has_words:
            return np.zeros(0, np.intp)
        return np.flatnonzero(np.isnan(self.numbers) & ~self.missing)

    @property
    def has_spelling(self) -> bool:
        """Whether numbers are held as text, so that leading zeros show."""
        return isinstance(self.cells, TextCells)

    @property
    def is_as_written(self) -> bool:
        """Whether every cell has just the text that the file has."""
        return isinstance(self.cells, TextCells) and not self.cells.is_rewritten

    @property
    def whole(self) -> "Column":
        """The column with all its rows again."""
        return replace(self, rows=None)

    @cached_property
    def present_sample(self) -> "Column":
        """Enough of the cells that are neither missing nor `NA` to infer a type from."""
        is_missing = self.with_na_missing().missing
        return (self.take(np.flatnonzero(~is_missing)) if is_missing.any() else self).sample()

    def factorize(self) -> Factorized:
        """Return the distinct texts, where a missing one is empty, and each cell's index."""
        texts, codes = self.cells.factorize(self._selection)
        if self.markers:
            marked = self._marked_numbers
            texts = blank_texts(
                texts, lambda x: x in self.markers or (bool(marked) and parse_number(x) in marked)
            )
        distinct, renumbered = factorize(texts)
        if len(distinct) == len(texts):  # none were merged, so the indices stand
            return distinct, codes.astype(np.int32)
        return distinct, renumbered[codes]

    def texts(self) -> list[str]:
        """Return every cell's text. A missing one is empty."""
        texts, codes = self.factorize()
        return list(np.array(texts, dtype=object)[codes].tolist())

    def lazy_texts(self) -> Sequence[str]:
        """Like `texts`, but packed texts are decoded only as they are read."""
        return take_texts(*self.factorize())

    def cell(self, row: int) -> str:
        """Return one cell's text, even if it is one of the `markers`."""
        texts, codes = self.cells.factorize(self._within(np.array([row])))
        return texts[int(codes[0])]

    def place(self, row: int) -> Place:
        return place_of(self.file, self._line(row))

    def line_name(self, row: int) -> str:
        """Return a cell's line for a message, with its file if there are several."""
        return line_name(self.file, self._line(row))

    def _line(self, row: int) -> int:
        return int(self.cell_lines[self._within(np.array([row]))][0])

    def take(self, rows: Selection) -> "Column":
        return Column(
            self.name, self.file, self.cells, self.cell_lines, self._within(rows), self.markers
        )

    def sample(self, size: int = SAMPLE_SIZE) -> "Column":
        return self.take(sample_indices(len(self), size))

    def with_missing(self, markers: Iterable[str]) -> "Column":
        """Return the column with these values missing too. `-200` also matches `-200.0`."""
        if not (added := {marker.strip() for marker in markers}):
            return self
        return Column(
            self.name, self.file, self.cells, self.cell_lines, self.rows, self.markers | added
        )

    def with_na_missing(self) -> "Column":
        """Return the column with `NA`, `null` and the other `NA_MARKERS` missing."""
        if not self.cells.has_words:
            return self
        return self.with_missing(self.cells.na_words)

    def renamed(self, labels: Mapping[str, str]) -> "Column":
        """Return the column with the keys of `labels` replaced by their values."""
        if not labels:
            return self
        renames = {canonical(old.strip()): new.strip() for old, new in labels.items()}
        texts, codes = self.factorize()
        texts = [renames.get(canonical(text), text) for text in texts]
        return Column(self.name, self.file, TextCells(texts, codes), self.lines)

    @property
    def _selection(self) -> Selection:
        return _ALL if self.rows is None else self.rows

    @property
    def _marked_numbers(self) -> list[float]:
        return [number for number in map(parse_number, self.markers) if not math.isnan(number)]

    def _within(self, rows: Selection) -> Selection:
        """Translate indices of this view into indices of its cells."""
        if self.rows is None:
            return rows
        if isinstance(self.rows, np.ndarray):
            return np.asarray(self.rows[rows])
        start, stop, _ = self.rows.indices(len(self.cell_lines))
        if isinstance(rows, slice):
            part = range(start, stop)[rows]
            return slice(part.start, part.stop)
        return np.asarray(rows + start)


def factorize(texts: Iterable[str]) -> Factorized:
    """Return the distinct texts in order of first use, and each text's index among them."""
    if isinstance(texts, PackedTexts):
        return texts.factorize()
    if isinstance(texts, str):  # its characters, without a Python object for each
        points, distinct = (
            np.frombuffer(texts.encode("utf-32-le", "surrogatepass"), "<u4"),
            [*dict.fromkeys(texts)],
        )
        by_point = np.zeros(points.max(initial=0) + 1, np.int32)
        by_point[[*map(ord, distinct)]] = np.arange(len(distinct))
        return distinct, by_point[points]
    indices: dict[str, int] = {}
    codes = [indices.setdefault(text, len(indices)) for text in texts]
    return list(indices), np.array(codes, dtype=np.int32)


def sample_indices(count: int, size: int = SAMPLE_SIZE) -> np.ndarray:
    """Return up to `size` increasing indices below `count`: evenly spread, but not periodic."""
    if count <= size:
        return np.arange(count)
    bounds = np.arange(size + 1) * count // size
    offsets = np.arange(size) * _GOLDEN_RATIO % 1
    return np.asarray(bounds[:-1] + (offsets * np.diff(bounds)).astype(np.intp))


def parse_number(text: str) -> float:
    """Return the value of a plainly written number that float32 can hold, or else NaN."""
    number = float(text) if _NUMBER.fullmatch(text) else math.nan
    return number if abs(number) <= MAX_NUMBER else math.nan


def is_na(text: str) -> bool:
    return not text or text.lower() in NA_MARKERS


def canonical(label: str) -> str:
    """Return one spelling for `7`, `7.0` and `7e0`. A code such as `007` stays as it is."""
    if label.lstrip("-").isdigit() or not (number := parse_number(label)).is_integer():
        return label
    return str(int(number))


def sort_labels(labels: Iterable[str]) -> tuple[str, ...]:
    """Sort by value if all are numbers, and otherwise as text."""
    ordered = sorted(labels)
    if not any(math.isnan(parse_number(label)) for label in ordered):
        ordered.sort(key=parse_number)
    return tuple(ordered)
