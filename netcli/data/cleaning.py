"""Rewriting the odd cells of a column, before its type is inferred and its encoder reads it."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Literal

import numpy as np

from netcli.data.layout import Layout
from netcli.data.rows import Rows
from netcli.encoders.amounts import DecimalMarks, count_words, is_placeholder, read_amount
from netcli.encoders.stored import Stored
from netcli.encoders.warnings import DataWarning, Decision
from netcli.errors import listed, quoted
from netcli.readers.column import Column, TextCells

AMBIGUOUS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")  # which only `decimal` can settle


class Cleaning(Stored):
    """What was decided about one column's cells. Each is rewritten by its own text alone."""

    missing: tuple[str, ...] = ()  # markers of this column only
    unit: str | None = None  # if given, numbers may have it, and may be in quotes
    decimal: DecimalMarks = ".,"  # the marks to try in such cells, in turn
    # `known` reads `<5` as 5 and `unknown` as missing. `all` makes any other word missing too.
    words: Literal["none", "known", "all"] = "none"

    def apply(self, column: Column) -> Column:
        column = column.with_missing(self.missing)
        if self.unit is None or not (words := count_words(column)):
            return column
        texts, codes = column.factorize()
        texts = [self._read(text) if text in words else text for text in texts]
        return Column(column.name, column.file, TextCells(texts, codes, True), column.lines)

    def _read(self, word: str) -> str:
        """Return a plain number, or nothing for a missing cell, or else the word itself."""
        if amount := read_amount(word, self.unit or "", self.decimal, self.words != "none"):
            return amount
        if self.words == "all":
            return word if AMBIGUOUS.fullmatch(word) else ""
        return "" if self.words == "known" and is_placeholder(word) else word

    def _readings(self, column: Column) -> tuple[dict[str, int], dict[str, str]]:
        """Count the words that become missing, and give the number that each other one becomes."""
        words = count_words(column.with_missing(self.missing)) if self.unit is not None else {}
        read = {word: self._read(word) for word in words}
        lost = {word: words[word] for word in words if not read[word]}
        return lost, {word: x for word, x in read.items() if x not in ("", word)}

    def check(self, column: Column) -> Iterator[DataWarning]:
        """Yield a warning about the words of another source that are read as missing."""
        if lost := self._readings(column)[0]:
            template = "{column} is not a number in {count} ({example}), read as missing"
            example = listed(map(quoted, lost), most=3)
            yield DataWarning(template, column.name, sum(lost.values()), example=example)

    def decisions(self, column: Column) -> Iterator[Decision]:
        """Say what `apply` does to the training source's `column`."""
        for marker in self.missing:
            if count := np.count_nonzero(column.with_missing([marker]).missing & ~column.missing):
                spelled = quoted(marker).replace("{", "{{").replace("}", "}}")
                template = (
                    f"{spelled} as missing in {{count}} of {{column}}; `missing: []` keeps it"
                )
                yield Decision(template, column.name, int(count), "cell")
        lost, amounts = self._readings(column)
        if lost:
            template = (
                "numbers in {column}, with {count} such as {example} missing; a type under "
                "`columns` changes that"
            )
            example = listed(map(quoted, lost), most=3)
            yield Decision(template, column.name, sum(lost.values()), "cell", example)
        for word, amount in amounts.items():
            template = "numbers in {column}, where {example}; a type under `columns` changes that"
            yield Decision(template, column.name, example=f"{quoted(word)} is {amount}")
            break


def clean_rows(rows: Rows, layout: Layout | None, cleanings: Mapping[str, Cleaning]) -> Rows:
    """Return the rows cleaned, with `cell_warnings`. `layout` names the columns as in training."""
    if not cleanings or not layout:
        return rows
    warnings: dict[str, list[DataWarning]] = {}

    def clean(name: str, column: Column) -> Column:
        if (cleaning := cleanings.get(name)) is None:
            return column
        warnings[name] = list(cleaning.check(column))
        return cleaning.apply(column)

    # Without a header, a target's own name depends on its place in the file.
    trained_targets = (
        dict(zip(rows.targets, layout.targets.values(), strict=False)) | layout.targets
    )
    inputs, targets = (
        {
            name: list(map(clean, layout.names(groups[name]), values))
            if isinstance(values, list) and len(values) == len(groups.get(name, ()))
            else values
            for name, values in side.items()
        }
        for side, groups in ((rows.inputs, layout.inputs), (rows.targets, trained_targets))
    )
    found = tuple(warning for each in warnings.values() for warning in each)
    return replace(rows, inputs=inputs, targets=targets, cell_warnings=found)
