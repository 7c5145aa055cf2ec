"""Numbers with a decimal comma or grouped thousands, rewritten plainly."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from typing import Literal

import polars as pl

from netcli.datasets.column import quoted
from netcli.datasets.numeric import GAP_MARKERS
from netcli.datasets.reading.grid import Grid
from netcli.errors import listed

_SPACES = "[ '\u2019\u00a0\u202f\u2009]"
_SIGN = "[-+\u2212]?"
_EXPONENT = "(?:[eE][-+]?[0-9]+)?"
_SPACED = f"[1-9][0-9]{{0,2}}(?:{_SPACES}[0-9]{{3}})+"


def _pattern(decimal: str, grouped: str) -> str:
    whole = f"(?:[0-9]+|{_SPACED}|{grouped})"
    return f"^{_SIGN}(?:{whole}(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+){_EXPONENT}$"


# By decimal mark. With none, only what reads alike under both.
_PATTERNS = {
    ".": _pattern(".", "[1-9][0-9]{0,2}(?:,[0-9]{3})+|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}"),
    ",": _pattern(",", "[1-9][0-9]{0,2}(?:[.][0-9]{3})+"),
    "": f"^{_SIGN}(?:[0-9]+|{_SPACED})$",
}
ANY_NOTATION = f"{_PATTERNS['.']}|{_PATTERNS[',']}"
_PADDED = "[.][0-9]{2}0$"  # as in `1.400`, which is text, since no true number is spelled so
_THOUSANDS = {".": f",|{_SPACES}", ",": f"[.]|{_SPACES}", "": _SPACES}


def is_in_any_notation(text: str) -> bool:
    return re.search(ANY_NOTATION, text) is not None


@dataclass
class Notation:
    """Learns each column's decimal mark, from cells such as `1,5` that fit only one.

    A column with no such cell follows the others, and then the training data. If they all say
    nothing, `1,200` is left as a word.
    """

    positions: Collection[int]  # of the columns that may hold numbers
    given: str | None  # the user's `decimal`
    is_all_text: bool  # in a typed format, `1.234` may be a true number among texts
    trained: str | None = None  # the mark of the training data
    is_comma_separated: bool = False  # so it was hardly written with decimal commas
    marks: dict[int, str] = field(default_factory=dict)  # empty where both occur
    wordy: set[int] = field(default_factory=set)
    examples: dict[int, tuple[str, str]] = field(default_factory=dict)  # before and after
    kept_dots: dict[int, str] = field(default_factory=dict)  # that training read as thousands

    @property
    def mark(self) -> Literal[".", ","] | None:
        """The decimal mark of the whole file, if it was given or shown."""
        found = {self.given} if self.given else set(self.marks.values()) - {""}
        return "." if found == {"."} else "," if found == {","} else None

    def plain(self, grid: Grid) -> Grid:
        has_commas = self.is_all_text and "," in (self.given, self._inherited, *self.marks.values())
        if not has_commas and not any(self._is_dressed(grid, at) for at in self.positions):
            return grid
        grid = grid.as_text()
        columns = {at: grid.cells.to_series(at) for at in self.positions if at not in self.wordy}
        for position, cells in columns.items():
            if position not in self.marks and not self.given:
                self._learn(position, cells)
        usual = self.mark or self._inherited
        plain = [
            self._rewritten(position, cells, self.given or self.marks.get(position, usual))
            for position, cells in columns.items()
            if self._is_numeric(position, cells)
        ]
        return replace(grid, cells=grid.cells.with_columns(plain))

    def assumptions(self, names: dict[int, str]) -> Iterator[str]:
        if self.examples and not self.given:
            readings = [
                f"{quoted(before)} as {after} in {quoted(names[position])}"
                for position, (before, after) in self.examples.items()
            ]
            why = ", with the training data's decimal mark" if self._inherited else ""
            yield f"read {listed(readings, most=3)}{why}; set `decimal` to confirm or change that"
        if self.kept_dots and self.mark != ".":
            cells = (
                f"{quoted(cell)} in {quoted(names[at])}" for at, cell in self.kept_dots.items()
            )
            yield (
                f"read {listed(cells, most=3)} with a decimal point, unlike the training data, "
                "as commas part these cells; set `decimal` to confirm or change that"
            )

    @property
    def _inherited(self) -> str:
        """The training data's mark, while this file has nothing to say."""
        is_silent = self.is_all_text and not self.given and not self.marks
        return (self.trained or "") if is_silent else ""

    def _is_dressed(self, grid: Grid, position: int) -> bool:
        cells = grid.cells.to_series(position)
        if cells.dtype != pl.String or position in self.wordy:
            return False
        words = self._words(cells)
        return (
            bool(len(words))
            and self._is_numeric(position, cells)
            and words.str.contains(ANY_NOTATION).any()
        )

    def _is_numeric(self, position: int, cells: pl.Series) -> bool:
        """Whether at least half the values so far are numbers, in some notation."""
        words = self._words(cells)
        others = words.filter(~words.str.contains(ANY_NOTATION))
        gaps = int(others.str.to_lowercase().is_in(["", *GAP_MARKERS]).sum())
        if len(others) - gaps > (len(cells) - gaps) / 2:
            self.wordy.add(position)
        return position not in self.wordy

    def _learn(self, position: int, cells: pl.Series) -> None:
        if not self._is_numeric(position, cells):
            return
        cells = cells if self.is_all_text else self._words(cells)
        point, comma = (cells.str.contains(_PATTERNS[mark]) for mark in ".,")
        marks = "." * (point & ~comma).any() + "," * (comma & ~point).any()
        if marks:
            self.marks[position] = marks if len(marks) == 1 else ""

    def _rewritten(self, position: int, cells: pl.Series, mark: str) -> pl.Series:
        plain = cells.str.replace_all(_THOUSANDS[mark], "").str.replace_many(
            [",", "\u2212"], [".", "-"]
        )
        is_changed = cells.str.contains(_PATTERNS[mark]) & (plain != cells)
        if self._inherited == "," and self.is_comma_separated:
            is_dotted = is_changed & cells.cast(pl.Float64, strict=False).is_not_null()
            if is_dotted.any():
                self.kept_dots.setdefault(position, cells.filter(is_dotted)[0])
            is_changed = is_changed & ~is_dotted
        is_doubtful = is_changed
        if not self.is_all_text and not cells.filter(is_changed).str.contains(_PADDED).any():
            is_changed = is_changed & cells.cast(pl.Float64, strict=False).is_null()
        plain = plain.zip_with(is_changed, cells)
        if position not in self.examples and is_doubtful.any():
            row = is_doubtful.arg_true()[0]
            self.examples[position] = cells[row], plain[row]
        return plain

    @staticmethod
    def _words(cells: pl.Series) -> pl.Series:
        return cells.filter(cells.cast(pl.Float64, strict=False).is_null())
