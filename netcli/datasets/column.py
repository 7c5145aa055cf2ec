"""A column of cells, each of which can be read as a number or as its written text."""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from netcli.errors import Place

LARGEST_NUMBER = float(np.finfo(np.float32).max)

_NUMBER = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")


@dataclass(frozen=True)
class Column:
    """Text is fetched on demand, because most columns are all numbers and never need it."""

    name: str
    file: str
    lines: np.ndarray  # each cell's line in the file; 0 in a binary file
    numbers: np.ndarray  # float64; NaN where a cell is missing or is no number
    missing: np.ndarray
    spell: Callable[[np.ndarray], list[str]]  # the text of the cells at these indices

    @staticmethod
    def of_texts(name: str, file: str, lines: np.ndarray, texts: Sequence[str]) -> "Column":
        parsed = {text: parse_number(text) for text in set(texts)}
        numbers = np.array([parsed[text] for text in texts])
        missing = np.array([not text for text in texts], dtype=bool)
        return Column(name, file, lines, numbers, missing, lambda rows: [texts[i] for i in rows])

    @staticmethod
    def of_array(name: str, file: str, values: np.ndarray) -> "Column":
        lines = np.zeros(len(values), dtype=np.int64)
        if values.dtype.kind == "U":
            return Column.of_texts(name, file, lines, np.strings.strip(values).tolist())

        def spell(rows: np.ndarray) -> list[str]:
            distinct, codes = np.unique(values[rows], return_inverse=True)
            texts = [canonical(str(value)) for value in distinct]
            return [texts[code] for code in codes.tolist()]

        return Column(name, file, lines, values.astype(np.float64), lines.astype(bool), spell)

    def __len__(self) -> int:
        return len(self.numbers)

    @property
    def words(self) -> np.ndarray:
        """The indices of the cells that hold something other than a number."""
        return np.flatnonzero(np.isnan(self.numbers) & ~self.missing)

    def texts(self) -> list[str]:
        """Every cell as written; a missing one is empty."""
        texts = self.spell(np.arange(len(self)))
        for row in np.flatnonzero(self.missing):
            texts[row] = ""
        return texts

    def place(self, row: int) -> Place:
        return Place(self.file, int(self.lines[row]))

    def take(self, rows: np.ndarray) -> "Column":
        spell = self.spell
        return replace(
            self,
            lines=self.lines[rows],
            numbers=self.numbers[rows],
            missing=self.missing[rows],
            spell=lambda inner: spell(rows[inner]),
        )

    def without(self, markers: Iterable[str]) -> "Column":
        """The column with these values missing. `-200` also matches `-200.0`."""
        if not (wanted := {marker.strip() for marker in markers}):
            return self
        missing = self.missing | np.isin(self.numbers, [parse_number(text) for text in wanted])
        words = self.words
        missing[words] = [text in wanted for text in self.spell(words)]
        return replace(self, numbers=np.where(missing, np.nan, self.numbers), missing=missing)


def parse_number(text: str) -> float:
    """The value of a plainly written number that float32 can hold, or else NaN."""
    number = float(text) if _NUMBER.fullmatch(text) else math.nan
    return number if abs(number) <= LARGEST_NUMBER else math.nan


def canonical(label: str) -> str:
    """One spelling for `7`, `7.0` and `7e0`. A code such as `007` stays as it is."""
    if label.lstrip("-").isdigit() or not (number := parse_number(label)).is_integer():
        return label
    return str(int(number))


def in_order(labels: Iterable[str]) -> tuple[str, ...]:
    """Sorted by value where all are numbers, and else as text."""
    ordered = sorted(labels)
    if not any(math.isnan(parse_number(label)) for label in ordered):
        ordered.sort(key=parse_number)
    return tuple(ordered)


def quoted(text: str, most: int = 60) -> str:
    """A user's text, made short and safe to print."""
    shown = "".join(
        letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text[:most]
    )
    return f"`{shown}{'...' if len(text) > most else ''}`"
