"""Numbers written for people, such as `1.234,5`, `1 200` or `$85.50`, rewritten plainly."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np

from netcli.errors import Place, input_error, listed, quoted
from netcli.readers.column import NumberCells, TextCells, is_na, parse_number
from netcli.readers.table import DecimalMark, Table

_SPACES = "[ '\u2019\u00a0\u202f\u2009]"
_SIGN = "[-+\u2212]?"
_SPACED = f"[1-9][0-9]{{0,2}}(?:{_SPACES}[0-9]{{3}})+"


def _pattern(decimal: str, grouped: str) -> re.Pattern[str]:
    whole = f"(?:[0-9]+|{_SPACED}|{grouped})"
    exponent = "(?:[eE][-+]?[0-9]+)?"
    return re.compile(f"{_SIGN}(?:{whole}(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+){exponent}")


# By decimal mark. With none, only what reads the same under both.
_NUMBERS = {
    ".": _pattern(".", "[1-9][0-9]{0,2}(?:,[0-9]{3})+|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}"),
    ",": _pattern(",", "[1-9][0-9]{0,2}(?:[.][0-9]{3})+"),
    "": re.compile(f"{_SIGN}(?:[0-9]+|{_SPACED})"),
}
_THOUSANDS = {".": f",|{_SPACES}", ",": f"[.]|{_SPACES}", "": _SPACES}
_TRAILING_ZERO = re.compile("[.][0-9]{2}0$")  # `1.400` is text: a stored number would be `1.4`
# Anything like `1,5`, `1 200`, `$3.50`, `12%` or `(40)`, whether or not it can be read.
FORMATTED_NUMBER = re.compile(
    r"[-+\u2212($€£¥'\s]*[.,]?\d[\d.,'\u2019\s]*([eE][-+]?\d+)?[-%$€£¥)\s]*"
)


def is_number(text: str) -> bool:
    """Whether the text is a number with either decimal mark."""
    return bool(_NUMBERS["."].fullmatch(text) or _NUMBERS[","].fullmatch(text))


def shown_marks(texts: Iterable[str]) -> str:
    """Return the decimal marks that some text proves, as `1,5` does: ".", ",", ".," or ""."""
    found: set[str] = set()
    for text in texts:
        if "." in text or "," in text:
            fitting = [mark for mark in ".," if _NUMBERS[mark].fullmatch(text)]
            found.update(fitting if len(fitting) == 1 else ())
    return "".join(sorted(found, reverse=True))


def unit_of(text: str) -> str:
    """Return the percent or currency sign of a number that has one."""
    found = re.search("[%$€£¥]", text)
    return found[0] if found and FORMATTED_NUMBER.fullmatch(text) else ""


@dataclass
class Units:
    """Removes a sign that all of a column's cells share, as in `55%`. Its first values decide."""

    file: str
    names: Mapping[int, str]  # of the columns that may hold numbers, by position
    missing: tuple[str, ...]
    signs: dict[int, str] = field(default_factory=dict)  # empty for a column with none
    examples: dict[int, str] = field(default_factory=dict)

    def apply(self, table: Table) -> Table:
        columns = dict(table.cells)
        for position in self.names:
            if position not in self.signs:
                self._learn(position, table)
            if self.signs.get(position):
                columns[position] = self._strip(position, table)
        return Table(columns, table.lines)

    def notes(self) -> Iterator[str]:
        if self.examples:
            columns = (
                f"{quoted(self.signs[at])} in {quoted(self.names[at])} (as in {quoted(example)})"
                for at, example in sorted(self.examples.items())
            )
            yield f"read the numbers without {listed(columns, most=3)}"

    def _learn(self, position: int, table: Table) -> None:
        if isinstance(cells := table.cells[position], NumberCells):
            self.signs[position] = ""
        elif first := next(filter(self._is_value, cells.texts), ""):
            sign, values = unit_of(first), filter(self._is_value, cells.texts)
            is_shared = bool(sign) and all(_without_unit(text, sign) for text in values)
            self.signs[position] = sign if is_shared else ""
            if is_shared:
                self.examples[position] = first

    def _strip(self, position: int, table: Table) -> TextCells:
        (texts, codes), sign = table.cells[position].factorize(slice(None)), self.signs[position]
        bare = [_without_unit(text, sign) if self._is_value(text) else text for text in texts]
        if None in bare:
            row = int(np.array([text is None for text in bare])[codes].argmax())
            raise input_error(
                f"{quoted(self.names[position])} holds numbers such as "
                f"{quoted(self.examples[position])}, but {quoted(texts[codes[row]])} is not one",
                Place(self.file, int(table.lines[row])),
                help=f"write every cell of the column as a number with {quoted(sign)}",
            )
        return TextCells([text or "" for text in bare], codes, is_rewritten=True)

    def _is_value(self, text: str) -> bool:
        return not is_na(text) and text not in map(str.strip, self.missing)


def _without_unit(text: str, sign: str) -> str | None:
    """Return the number without its sign, or None if the text is not a number with that sign."""
    sign = re.escape(sign)
    bare = re.sub(rf"^([-+\u2212]?){sign}\s*|\s*{sign}$", r"\1", text, count=1)
    return bare if bare != text and is_number(bare) else None


@dataclass
class Notation:
    """Learns each column's decimal mark, from cells such as `1,5` that fit only one.

    A column with no such cell follows the other columns, and then the training data. If none of
    them shows a mark, `1,200` is left as text.
    """

    names: Mapping[int, str]  # of the columns that may hold numbers, by position
    given: DecimalMark | None  # the user's `decimal`
    separator: str  # empty for a typed format, where `1.234` may be a stored number among texts
    trained: DecimalMark | None = None  # the mark of the training data
    marks: dict[int, str] = field(default_factory=dict)  # empty where both occur
    non_numeric: set[int] = field(default_factory=set)
    examples: dict[int, tuple[str, str]] = field(default_factory=dict)  # before and after
    kept_dots: dict[int, str] = field(default_factory=dict)  # that training read as thousands

    @property
    def mark(self) -> DecimalMark | None:
        """The decimal mark of the whole file, if it was given or shown."""
        found = {self.given} if self.given else set(self.marks.values()) - {""}
        return "." if found == {"."} else "," if found == {","} else None

    def apply(self, table: Table) -> Table:
        words = {
            position: _words(cells)
            for position in self.names.keys() - self.non_numeric
            if isinstance(cells := table.cells[position], TextCells)
        }
        for position in words:
            if _is_mostly_words(table.cells[position], words[position]):
                self.non_numeric.add(position)
        numeric = [position for position in self.names if position not in self.non_numeric]
        has_commas = self.separator and "," in (self.given, self._inherited, *self.marks.values())
        if not has_commas and not any(is_number(x) for at in numeric for x in words.get(at, ())):
            return table
        for position in numeric:
            if position not in self.marks and not self.given:
                self._learn(position, table, words.get(position, []))
        usual, columns = self.mark or self._inherited, dict(table.cells)
        for position in numeric:
            if isinstance(cells := columns[position], TextCells):
                mark = self.given or self.marks.get(position, usual)
                columns[position] = self._rewrite(position, cells, mark)
        return Table(columns, table.lines)

    def notes(self) -> Iterator[str]:
        if self.examples and not self.given:
            readings = [
                f"{quoted(before)} as {after} in {quoted(self.names[position])}"
                for position, (before, after) in self.examples.items()
            ]
            why = ", with the training data's decimal mark" if self._inherited else ""
            yield f"read {listed(readings, most=3)}{why}; set `decimal` to confirm or change that"
        if self.kept_dots and self.mark != ".":
            cells = (f"{quoted(x)} in {quoted(self.names[at])}" for at, x in self.kept_dots.items())
            yield (
                f"read {listed(cells, most=3)} with a decimal point, unlike the training data, "
                "as commas separate these cells; set `decimal` to confirm or change that"
            )

    @property
    def _inherited(self) -> str:
        """The training data's mark, for as long as this file shows none."""
        return (self.trained or "") if self.separator and not (self.given or self.marks) else ""

    def _learn(self, position: int, table: Table, words: list[str]) -> None:
        if isinstance(cells := table.cells[position], TextCells):
            marks = shown_marks(cells.texts if self.separator else words)
        else:  # text is read as fractions only once it has shown a decimal point
            marks = "." if self.separator and (cells.values % 1 > 0).any() else ""
        if marks:
            self.marks[position] = marks if len(marks) == 1 else ""

    def _rewrite(self, position: int, cells: TextCells, mark: str) -> TextCells:
        thousands, plain = re.compile(_THOUSANDS[mark]), {}
        for text in filter(_NUMBERS[mark].fullmatch, cells.texts):
            if (bare := thousands.sub("", text).replace(",", ".").replace("\u2212", "-")) != text:
                plain[text] = bare
        dotted = {text: text for text in plain if not math.isnan(parse_number(text))}
        if self._inherited == "," and self.separator == "," and dotted:
            self.kept_dots.setdefault(position, next(iter(dotted)))
            plain = {text: bare for text, bare in plain.items() if text not in dotted}
        if not self.separator and not any(map(_TRAILING_ZERO.search, plain)):
            plain |= dotted
        if plain:
            self.examples.setdefault(position, next(iter(plain.items())))
        texts = [plain.get(text, text) for text in cells.texts]
        return TextCells(texts, cells.codes, cells.is_rewritten or bool(plain))


def _words(cells: TextCells) -> list[str]:
    if not cells.has_words:
        return []
    return [text for text in cells.texts if text and math.isnan(parse_number(text))]


def _is_mostly_words(cells: TextCells | NumberCells, words: list[str]) -> bool:
    """Whether more than half of the values are not numbers in any notation."""
    if not (others := {word for word in words if not is_na(word) and not is_number(word)}):
        return False
    texts, codes = cells.factorize(slice(None))
    counts = list(zip(texts, np.bincount(codes).tolist(), strict=True))
    filled = sum(count for text, count in counts if not is_na(text))
    return sum(count for text, count in counts if text in others) > filled / 2
