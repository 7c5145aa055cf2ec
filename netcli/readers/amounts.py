"""Percentages, money and accountants' negatives, such as `55%` or `($1,200)`, as plain numbers."""

import math
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from typing import NamedTuple

import numpy as np

from netcli.errors import InputError, input_error, listed, quoted
from netcli.readers.column import Cells, NumberCells, TextCells, is_na, parse_number, sample_indices
from netcli.readers.notation import Notation, is_number
from netcli.readers.places import place_of
from netcli.readers.table import Table

PERCENT = "%"
MAX_FRACTION = 1.5  # a column whose usual value is larger counts per cent, as in 55 for 55%
MAX_GROWTH = 20  # over the usual value: a plain number beyond this is no fraction

_UNIT = (
    r"%|[A-Z]{0,2}\$|[€£¥₹₩₽₺₪฿₫₴₦₱円元]|zł|Kč|kr\.?|руб\.?"  # noqa: RUF001
    "|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|SEK|NOK|DKK|PLN|BRL"
)
_AMOUNT = re.compile(
    rf"(?P<before>[-+\u2212(\s]*(?:(?P<prefix>{_UNIT})[-+\u2212(\s]*)?)"
    r"(?P<number>[.,]?\d(?:[\d.,'\u2019\s]*[\d.,])?(?:[eE][-+]?\d+)?|[-\u2013\u2014](?:\s*\?\?)?)"
    rf"(?P<after>[-)\s]*(?:(?P<suffix>{_UNIT})[-)\s]*)?)"
)
_FULL_WIDTH = {code + 0xFEE0: code for code in range(ord("!"), ord(":"))} | {0xFFE5: ord("¥")}
_SIGNS = {"": "", "+": "", "-": "-", "\u2212": "-", "()": "-"}
_SIGN_FIRST = re.compile(r"[-+\u2212]?[%$€£¥]\s*[-+\u2212]?[\d.,][^%$€£¥()]*(?<!-)")
_SIGN_LAST = re.compile(r"[^%$€£¥()]*[\d.,]\s*[%$€£¥]")
_LIST_MARK = re.compile(r"\(\d\)|\d-")  # a numbered choice, or a grade


class Amount(NamedTuple):
    number: str  # with its minus first, but in the file's own notation
    unit: str  # empty for none


def parse_amount(text: str) -> Amount | None:
    """Return the number and the unit of a text such as `7`, `55%`, `(1,200)`, `5-` or `$ -`."""
    if not (
        found := _AMOUNT.fullmatch(text if text.isascii() else text.translate(_FULL_WIDTH))
    ) or (found["prefix"] and found["suffix"]):
        return None
    unit, number = found["prefix"] or found["suffix"] or "", found["number"]
    marks = "".join((found["before"] + found["after"]).replace(unit, "").split())
    if number[0] in "-\u2013\u2014":  # a spreadsheet's zero
        return Amount("0", unit) if unit and not marks else None
    return Amount(_SIGNS[marks] + number, unit) if marks in _SIGNS and is_number(number) else None


@dataclass
class Amounts:
    """Rewrites the columns of amounts. A percentage becomes a fraction, as a workbook stores it."""

    file: str
    names: Mapping[int, str]  # of the columns that may hold numbers, by position
    missing: tuple[str, ...]
    notation: Notation
    trained_percent: Collection[int] = ()  # the columns that held percentages in training
    units: dict[int, str] = field(default_factory=dict)
    examples: dict[int, tuple[str, str]] = field(default_factory=dict)  # before and after
    non_numeric: set[int] = field(default_factory=set)
    unsigned: set[int] = field(default_factory=set)  # the columns where `60` means 60%

    @property
    def percent(self) -> list[int]:
        return [position for position, unit in self.units.items() if unit == PERCENT]

    def apply(self, table: Table) -> Table:
        """Return the table with plain numbers, in any notation that the file has."""
        found = {
            position: amounts
            for position in self.names
            if position not in self.non_numeric
            and ((amounts := self._amounts(position, table)) or self.units.get(position) == PERCENT)
        }
        columns = dict(table.cells)
        for position in self.trained_percent:
            self._check_fractions(position, table)
        for position, amounts in found.items():
            cells = columns[position]
            assert isinstance(cells, TextCells)
            texts = [amounts[x].number if x in amounts else x for x in cells.texts]
            columns[position] = TextCells(texts, cells.codes, is_rewritten=True)
            if self.units.get(position) in ("$", "£", "¥"):
                self.notation.grouped.add(position)
        columns = self.notation.apply(Table(columns, table.lines)).cells
        for position, amounts in found.items():
            columns[position] = self._scaled(position, amounts, table, columns[position])
        return Table(columns, table.lines)

    def decisions(self) -> Iterator[str]:
        if self.examples:
            readings = (
                f"{quoted(before)} as {after} in {quoted(self.names[position])}"
                for position, (before, after) in sorted(self.examples.items())
            )
            key = "; `category` under `columns` keeps a column's text"
            yield listed(readings, most=3) + key * (not self.notation.sizes)

    def _amounts(self, position: int, table: Table) -> dict[str, Amount]:
        """Return the cells that have a unit or an unusual minus, if the column holds numbers."""
        if not isinstance(cells := table.cells[position], TextCells) or not cells.has_words:
            return {}
        is_known = position in self.notation.sizes or position in self.examples
        if not is_known and not self._holds_amounts(cells):
            self.non_numeric.add(position)
            return {}
        parsed = ((x, parse_amount(x)) for x in cells.texts if self._is_value(x))
        amounts = {text: x for text, x in parsed if x and (x.unit or not is_number(text))}
        for text, amount in amounts.items():
            if amount.unit and self.units.setdefault(position, amount.unit) != amount.unit:
                cause = f"mixes {quoted(self.units[position])} with {quoted(text)}"
                hint = "convert the column to one unit, or make it a `category` under `columns`"
                raise self._error(position, table, text, cause, hint)
        return amounts

    def _holds_amounts(self, cells: TextCells) -> bool:
        """Whether most values are amounts, and they are not labels such as `(1)`, `2-` or `2+`."""
        texts, codes = cells.factorize(sample_indices(len(cells.codes)))
        counts = {x: n for x, n in zip(texts, np.bincount(codes), strict=True) if self._is_value(x)}
        others = [text for text in counts if not parse_amount(text)]
        if 2 * sum(counts[text] for text in others) > sum(counts.values()):
            return False
        unusual = [text for text in counts if not is_number(text) and text not in others]
        has_labels = len(unusual) == len(counts) or any(x[0].isdigit() for x in others)
        return not (unusual and has_labels and all(map(_LIST_MARK.fullmatch, unusual)))

    def _scaled(
        self, position: int, amounts: dict[str, Amount], table: Table, plain: Cells
    ) -> TextCells:
        """Return the `plain` numbers of a column, with its percentages as fractions."""
        written = table.cells[position]
        assert isinstance(written, TextCells) and isinstance(plain, TextCells)
        texts = plain.texts
        if self.units.get(position) == PERCENT and self._takes_fractions(position):
            pairs = zip(written.texts, texts, strict=True)
            numbers = {
                old: new
                for old, new in pairs
                if self._is_value(old) and not math.isnan(parse_number(new))
            }
            self._check_unsigned(
                position, table, {x: numbers[x] for x in numbers if x not in amounts}
            )
            pairs = zip(written.texts, texts, strict=True)
            texts = [
                format(Decimal(new).scaleb(-2), "f") if old in numbers else new
                for old, new in pairs
            ]
        if amounts and position not in self.examples:
            example = max(amounts, key=lambda text: "(" in text or text.endswith("-"))
            self.examples[position] = example, texts[written.texts.index(example)]
        return TextCells(texts, plain.codes, is_rewritten=True)

    def _takes_fractions(self, position: int) -> bool:
        """Whether `55%` is 0.55. It is 55 if the model was trained on plain numbers such as 55."""
        size = self.notation.sizes.get(position, 0)
        return position in self.trained_percent or size <= MAX_FRACTION

    def _check_unsigned(self, position: int, table: Table, numbers: dict[str, str]) -> None:
        """Among percentages `60` has only lost its sign, but `0.6` may be a fraction."""
        written = max(numbers, key=lambda text: abs(float(numbers[text])), default="")
        if (largest := abs(float(numbers.get(written, 0)))) > MAX_FRACTION:
            self.unsigned.add(position)
        elif largest and position not in self.unsigned:
            cause = (
                f"holds percentages, so {quoted(written)} may be {largest:g}% or {100 * largest:g}%"
            )
            raise self._error(position, table, written, cause, "write it with `%`")

    def _check_fractions(self, position: int, table: Table) -> None:
        """Raise if a column that was trained on percentages has none, but numbers such as 55."""
        if position in self.units or position not in self.notation.sizes:
            return
        column = table.column(position, "", "").with_missing(self.missing)
        limit = max(MAX_GROWTH * self.notation.sizes[position], 1)
        if len(rows := np.flatnonzero(np.abs(column.numbers) > limit)):
            text = column.cell(rows[0])
            cause = (
                f"held percentages in training, so {quoted(text)} would be {100 * float(text):g}%"
            )
            hint = f"write {text}% or {float(text) / 100:g}"
            raise self._error(position, table, text, cause, hint)

    def _is_value(self, text: str) -> bool:
        return not is_na(text) and text not in map(str.strip, self.missing)

    def _error(self, position: int, table: Table, text: str, cause: str, hint: str) -> InputError:
        line = int(table.lines[table.column(position, "", "").texts().index(text)])
        message = f"{quoted(self.names[position])} {cause}"
        return input_error(message, place_of(self.file, line), help=hint)


class SharedSigns(Amounts):
    """The first revision's rule: a sign that every cell has is dropped, so `55%` is 55."""

    def _amounts(self, position: int, table: Table) -> dict[str, Amount]:
        if isinstance(cells := table.cells[position], NumberCells):
            return {}
        amounts = {}
        for text in filter(self._is_value, cells.texts):
            is_signed = _SIGN_FIRST.fullmatch(text) or _SIGN_LAST.fullmatch(text)
            if not is_signed or not (amount := parse_amount(text)):
                return {}
            amounts[text] = amount
        return amounts if len({amount.unit for amount in amounts.values()}) == 1 else {}
