"""Measurements among which a few words recur, such as `yes`, `no`, `3.5` and `12`."""

from collections.abc import Iterator
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from netcli import ops
from netcli.encoders.amounts import (
    MIN_WORD_FRACTION,
    count_words,
    is_formatted,
    is_placeholder,
    read_amount,
    shared_unit,
)
from netcli.encoders.codes import has_codes, has_lettered_codes
from netcli.encoders.columns.number import NumberEncoder, NumberOptions, scale_graph
from netcli.encoders.encoder import Bins, ColumnOptions, Encoder, encoder
from netcli.encoders.numeric import MAX_CODES, MIN_WORDS
from netcli.encoders.ports import Features, Ports, one_of
from netcli.encoders.spelling import group_spellings, normalise
from netcli.encoders.stored import are_distinct
from netcli.encoders.warnings import DataWarning, Decision
from netcli.errors import listed, quoted
from netcli.interchange.onnx_export.operators import TEXT
from netcli.interchange.onnx_export.strings import is_among, look_up, matches, require, to_numbers
from netcli.readers.column import Column, parse_number

MAX_WORDS = 10


@encoder("mixed", samples=[[*map(str, range(3, 75, 3)), *["yes", "no", "No", ""] * 3]])
class MixedEncoder(Encoder):
    """A scaled number, a flag where there is none, and a flag for each of `words`."""

    Options: ClassVar[type[ColumnOptions]] = NumberOptions
    shared_options = "numbers"
    priority = 40
    plural = "mixed"
    keeps_spelling = False

    number: NumberEncoder
    words: tuple[str, ...]
    variants: tuple[str, ...] = ()  # their other spellings in training, for ONNX

    @classmethod
    def detect(cls, column: Column) -> bool:
        if not column.cells.has_words:
            return False
        numbers = (some := column.present_sample).numbers
        if len(np.unique(numbers[~np.isnan(numbers)])) <= MAX_CODES:
            return False
        words = count_words(some)
        unit = shared_unit(some, words)
        common = (x for group in _common_words(some) for x in group if not read_amount(x, unit))
        count = sum(words[word] for word in common)
        is_mixed = count >= max(MIN_WORD_FRACTION * len(some), words.total() / 2)
        are_codes = has_codes(column) or has_lettered_codes(some, words, unit)
        return is_mixed and not are_codes and not any(map(is_formatted, words))

    @classmethod
    def fit(cls, column: Column, options: NumberOptions) -> Self:
        number = NumberEncoder().fit_numbers(_amounts(column), options).replace(flagged=True)
        groups = sorted(_common_words(column))
        variants = tuple(word for _, *others in groups for word in others)
        return cls(number=number, words=tuple(first for first, *_ in groups), variants=variants)

    @property
    def features(self) -> tuple[str, ...]:
        flags = (f"{self.name}={word}" for word in self.words)
        return (self.name, f"{self.name} is missing", *flags)

    @property
    def embedding(self) -> Bins | None:
        return self.number.embedding

    @cached_property
    def _indices(self) -> dict[str, int]:
        return {normalise(word): index for index, word in enumerate(self.words)}

    def _word_indices(self, column: Column) -> np.ndarray:
        """Return each cell's index among the words, or -1."""
        indices, rows = np.full(len(column), -1), column.word_rows
        texts, codes = column.take(rows).factorize()
        indices[rows] = np.array([self._indices.get(normalise(x), -1) for x in texts], int)[codes]
        return indices

    def transform(self, column: Column) -> np.ndarray:
        numbers = _amounts(column)
        flags = self._word_indices(column)[:, np.newaxis] == np.arange(len(self.words))
        return np.column_stack([self.number.scale(numbers), np.isnan(numbers), flags])

    def to_graph(self, ports: Ports) -> Features:
        holds = f"a number, or {self._list_words('or')}; empty if missing"
        choices = one_of([repr(self.number.mean), *self.words])
        texts = ports.input(self.name, TEXT, holds, choices, kind=self.kind, categories=self.words)
        spellings, column = ports.spellings([*self.words, *self.variants], recased=self.words)
        indices = dict(zip(spellings, self._word_indices(column).tolist(), strict=True))
        numbers, is_number = to_numbers(texts)
        is_blank, found = is_among(texts, ports.missing_spellings()), look_up(texts, indices, -1)
        # `predict` reads the number in `<5` or `'3'`, so those must not pass for missing here.
        is_read = is_number | is_blank | (found >= 0) | matches(texts, "[^0-9]*")
        error = f"{quoted(self.name)} must be a plain number or a word; give `<5` as `5`"
        numbers = require(is_read, numbers, error)
        is_missing = (is_blank | ~is_number)[..., None]
        scaled = scale_graph([self.number], numbers[..., None], is_missing)
        parts = [scaled, is_missing, *(found[..., None] == at for at in range(len(self.words)))]
        return Features(ops.concat([ops.astype(x, np.float32) for x in parts], -1), is_blank)

    def comparable_values(self, column: Column) -> np.ndarray:
        return _amounts(column)

    @property
    def method(self) -> str:
        return "a number or a word"

    def describe(self) -> str:
        return f"{self.number.describe_values()}, or {self._list_words('or')}"

    def _list_words(self, conjunction: str) -> str:
        return listed(map(quoted, self.words), conjunction, most=4) or "no word"

    def describe_missing(self, count: int) -> DataWarning:
        return self.number.describe_missing(count)

    def decisions(self, column: Column, is_inferred: bool) -> Iterator[Decision]:
        if is_inferred:
            template = (
                "numbers stand among words such as {example} in {column}, so each word is flagged "
                "beside the number; a type under `columns` changes that"
            )
            yield Decision(template, self.name, example=self._list_words("and"))

    def check(self, column: Column) -> Iterator[DataWarning]:
        is_unread = np.isnan(_amounts(column)) & (self._word_indices(column) < 0)
        if len(rows := np.flatnonzero(is_unread & ~self.missing(column))):
            template = "{column} has an unknown word in {count} ({example}), read as missing"
            yield DataWarning(template, self.name, len(rows), example=quoted(column.cell(rows[0])))

    def is_consistent(self) -> bool:
        return self.number.is_consistent() and are_distinct(self.words)


def _amounts(column: Column) -> np.ndarray:
    """Return the numbers, with those of cells such as `<5`, and NaN for the rest."""
    numbers, rows = column.numbers.copy(), column.word_rows
    texts, codes = column.take(rows).factorize()
    numbers[rows] = np.array([parse_number(read_amount(x)) for x in texts], float)[codes]
    return numbers


def _common_words(column: Column) -> list[list[str]]:
    """Return the spellings of each of the commonest words. Placeholders are no words."""
    counts, words = count_words(column), column.take(column.with_na_missing().word_rows)
    sized = [
        (size, group)
        for group in (group_spellings(words, "loose") if counts else ())
        if (size := sum(counts[word] for word in group)) >= MIN_WORDS
        and not (is_placeholder(group[0]) or read_amount(group[0]))
    ]
    return [group for _, group in sorted(sized, reverse=True)[:MAX_WORDS]]
