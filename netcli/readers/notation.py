"""Numbers written for people, such as `1.234,5` or `1 200`, rewritten plainly."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from netcli.errors import input_error, listed, quoted
from netcli.readers.column import Cells, NumberCells, TextCells, is_na, parse_number
from netcli.readers.packed_texts import filter_texts
from netcli.readers.places import place_of
from netcli.readers.table import DecimalMark, Table, TableFile

MAX_FEW_VALUES = 5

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
_THOUSANDS = {
    ".": re.compile(f",|{_SPACES}"),
    ",": re.compile(f"[.]|{_SPACES}"),
    "": re.compile(_SPACES),
}
_THREE_PLACES = re.compile(f"{_SIGN}[1-9][0-9]{{0,2}}[.,][0-9]{{3}}")  # a fraction, or thousands
_HUNDREDS = re.compile(f"{_SIGN}[1-9][0-9]{{2}}")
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


def readings(number: str) -> tuple[float, float]:
    """Return a number's value under a decimal point, and under a decimal comma."""
    values = [float(_plain(number, mark)) for mark in ".," if _NUMBERS[mark].fullmatch(number)]
    return values[0], values[-1]


@dataclass
class Notation:
    """Learns each column's decimal mark, from cells such as `1,5` that fit only one.

    A column with no such cell follows the other columns, and then the training data. If none of
    them shows a mark, `1,200` is left as text, and `1.200` is a decimal unless that is in doubt.
    """

    names: Mapping[int, str]  # of the columns that may hold numbers, by position
    given: DecimalMark | None  # the user's `decimal`
    separator: str  # empty for a typed format, where `1.234` may be a stored number among texts
    trained: DecimalMark | None = None  # the mark of the training data
    # The usual size of each column's training values, when reading another source.
    sizes: Mapping[int, float] = field(default_factory=dict)
    # The file, if cells that fit both marks are weighed. The first revision did not weigh them.
    weighed: TableFile | None = None
    grouped: set[int] = field(default_factory=set)  # the columns where `1,200` is surely 1200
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
            self._check_dots(table, numeric)
            return table
        for position in numeric:
            if position not in self.marks and not self.given:
                self._learn(position, table, words.get(position, []))
        usual, columns = self.mark or self._inherited, dict(table.cells)
        for position in numeric:
            if isinstance(cells := columns[position], TextCells):
                mark = self.given or self.marks.get(position, usual)
                mark = mark or "." * (
                    position not in self.marks and self._is_grouped(position, cells)
                )
                columns[position] = self._rewrite(position, cells, mark)
        if not usual:
            self._check_dots(table, numeric)
        return Table(columns, table.lines)

    def decisions(self) -> Iterator[str]:
        if self.examples and not self.given:
            shown = [
                f"{quoted(before)} as {after} in {quoted(self.names[position])}"
                for position, (before, after) in self.examples.items()
            ]
            why = ", with the training data's decimal mark" if self._inherited else ""
            yield f"{listed(shown, most=3)}{why}; `decimal` sets the decimal mark"
        if self.kept_dots and self.mark != ".":
            cells = (f"{quoted(x)} in {quoted(self.names[at])}" for at, x in self.kept_dots.items())
            yield (
                f"{listed(cells, most=3)} with a decimal point, unlike the training data, "
                "as commas separate these cells; `decimal` sets the decimal mark"
            )

    @property
    def _inherited(self) -> str:
        """The training data's mark, for as long as this file shows none."""
        return (self.trained or "") if self.separator and not (self.given or self.marks) else ""

    def _is_grouped(self, position: int, cells: TextCells) -> bool:
        """Whether commas mark thousands: in `$1,200`, or beside `850` if commas separate cells."""
        if self.weighed and self.separator == "," and _has_hundreds(cells.texts):
            self.grouped.add(position)
        if self.weighed and self._suits_thousands(position, cells.texts):
            self.grouped.add(position)
        has_commas = any("," in text for text in cells.texts)
        return bool(self.weighed) and has_commas and position in self.grouped

    def _suits_thousands(self, position: int, texts: Iterable[str]) -> bool:
        """Whether the training values are nearer to `1.200` as 1200 than as 1.2."""
        if not (size := self.sizes.get(position)):
            return False
        values = [abs(min(readings(x), key=abs)) for x in texts if _THREE_PLACES.fullmatch(x)]
        return bool(values) and size > math.sqrt(1000) * float(np.median(values))

    def _check_dots(self, table: Table, numeric: list[int]) -> None:
        """Raise if a column's dots may all mark thousands, and nothing in the file settles it."""
        if not (opened := self.weighed) or self.given or self.mark or self._inherited:
            return
        doubted = ((at, self._doubted(at, table.cells[at], opened)) for at in numeric)
        if not (first := next((pair for pair in doubted if pair[1]), None)):
            return
        if opened.separator:
            for position in numeric:
                self._learn(position, table, [])
        if self.marks or (opened.separator and shown_marks(opened.sample) == "."):
            return
        position, text = first
        line = table.lines[table.column(position, "", "").texts().index(text)]
        raise input_error(
            f"{quoted(text)} in {quoted(self.names[position])} may be {float(text):g} or "
            f"{text.replace('.', ',')}, as every dot in the column has three digits after it",
            place_of(opened.file, line),
            help='if dots mark thousands, give the file as `{path: FILE, decimal: ","}`; if they '
            'are decimal points, write `decimal: "."`',
        )

    def _doubted(self, position: int, cells: Cells, opened: TableFile) -> str:
        """Return a cell such as `78.990`, if its dot may well mark thousands."""
        is_local = self.separator == ";" or opened.is_sheet  # written in a spreadsheet's locale
        if isinstance(cells, NumberCells) or not (is_local or _has_hundreds(cells.texts)):
            return ""
        dotted = []
        for text in cells.texts:
            if "." in text and _THREE_PLACES.fullmatch(text):
                dotted.append(text)
            elif abs(number := parse_number(text)) >= 1000 or (
                "." in text and not math.isnan(number)
            ):
                return ""
        if not self.separator:  # a stored number has no doubt
            dotted = list(filter(_TRAILING_ZERO.search, dotted))
        if not dotted or (position in self.sizes and not self._suits_thousands(position, dotted)):
            return ""
        return dotted[0]

    def _learn(self, position: int, table: Table, words: Sequence[str]) -> None:
        if isinstance(cells := table.cells[position], TextCells):
            marks = shown_marks(cells.texts if self.separator else words)
        else:  # text is read as fractions only once it has shown a decimal point
            marks = "." if self.separator and (cells.numbers(slice(None)) % 1 > 0).any() else ""
        if marks:
            self.marks[position] = marks if len(marks) == 1 else ""

    def _rewrite(self, position: int, cells: TextCells, mark: str) -> TextCells:
        plain = {}
        for text in filter(_NUMBERS[mark].fullmatch, cells.texts):
            if (bare := _plain(text, mark)) != text:
                plain[text] = bare
        dotted = {text: text for text in plain if not math.isnan(parse_number(text))}
        is_thousands = self.weighed and self._suits_thousands(position, dotted)
        if self._inherited == "," and self.separator == "," and dotted and not is_thousands:
            self.kept_dots.setdefault(position, next(iter(dotted)))
            plain = {text: bare for text, bare in plain.items() if text not in dotted}
        if not self.separator and not any(map(_TRAILING_ZERO.search, plain)):
            plain |= dotted
        if plain:
            self.examples.setdefault(position, next(iter(plain.items())))
        texts = [plain.get(text, text) for text in cells.texts]
        return TextCells(texts, cells.codes, cells.is_rewritten or bool(plain))


def _plain(number: str, mark: str) -> str:
    return _THOUSANDS[mark].sub("", number).replace(",", ".").replace("\u2212", "-")


def _has_hundreds(texts: Sequence[str]) -> bool:
    """Whether whole numbers such as `850` occur, and not just as one marker such as `-999`."""
    hundreds = sum(len(text) < 5 and bool(_HUNDREDS.fullmatch(text)) for text in texts)
    return hundreds > (len(texts) > MAX_FEW_VALUES)


def _words(cells: TextCells) -> Sequence[str]:
    if not cells.has_words:
        return []
    return filter_texts(cells.texts, lambda text: text and math.isnan(parse_number(text)))


def _is_mostly_words(cells: TextCells | NumberCells, words: Sequence[str]) -> bool:
    """Whether more than half of the values are not numbers in any notation."""
    if all(is_na(word) or is_number(word) for word in words):
        return False
    texts, codes = cells.factorize(slice(None))
    counts = zip(texts, np.bincount(codes).tolist(), strict=True)
    signed = (-count if is_number(text) else count for text, count in counts if not is_na(text))
    return sum(signed) > 0
