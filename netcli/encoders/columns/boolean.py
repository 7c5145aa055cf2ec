"""Booleans: 0 or 1, flagged where missing."""

from collections.abc import Iterator, Sequence
from typing import Self

import numpy as np

from netcli.encoders.encoder import ColumnOptions, FlaggedEncoder, InvalidCellError, encoder
from netcli.encoders.ports import Features, Ports, one_of
from netcli.encoders.spelling import TRUTHS, are_truths, normalise
from netcli.encoders.warnings import DataWarning
from netcli.errors import Problem, listed, quoted
from netcli.interchange.onnx_export.operators import TEXT
from netcli.interchange.onnx_export.strings import look_up
from netcli.readers.column import Column, canonical, is_na

SPELLINGS = "0 or 1, true or false, or yes or no"


@encoder("boolean", samples=[["yes", "no", "No", ""], ["TRUE", "false", "1"]])
class BooleanEncoder(FlaggedEncoder):
    """1 where true. In new rows, a cell that is neither true nor false counts as missing."""

    priority = 70
    keeps_spelling = False

    variants: tuple[str, ...] = ()  # spellings such as `'yes'` in training, for ONNX

    @classmethod
    def detect(cls, column: Column) -> bool:
        if not column.cells.has_words or not are_truths(column.present_sample.factorize()[0]):
            return False
        return are_truths(column.with_na_missing().factorize()[0])

    @classmethod
    def configure(cls, column: Column, options: ColumnOptions) -> ColumnOptions:
        read_truths(column.with_na_missing(), "boolean", "list it under `missing`")
        return options

    @classmethod
    def fit(cls, column: Column, options: ColumnOptions) -> Self:
        texts, _ = column.with_na_missing().factorize()
        variants = sorted(x for x in texts if x and canonical(x).lower() not in TRUTHS)
        return cls(flagged=bool(cls.missing(column).any()), variants=tuple(variants))

    def transform(self, column: Column) -> np.ndarray:
        truths = parse_truths(column)
        return self.with_flag(truths == 1, np.isnan(truths))

    def to_graph(self, ports: Ports) -> Features:
        holds = f"{SPELLINGS}; empty if missing"
        texts = ports.input(self.name, TEXT, holds, one_of(["no", "yes"]), kind=self.kind)
        known = [*TRUTHS, *(f"'{word}'" for word in TRUTHS), *self.variants]
        spellings, column = ports.spellings(known, recased=TRUTHS)
        truths = np.nan_to_num(parse_truths(column), nan=-1).astype(int).tolist()
        found = look_up(texts, dict(zip(spellings, truths, strict=True)), -1)
        return self.graph_with_flag(Features((found == 1)[..., None], found < 0))

    def comparable_values(self, column: Column) -> np.ndarray:
        return parse_truths(column)

    @property
    def value_labels(self) -> tuple[str, ...]:
        return "false", "true"

    @property
    def filling(self) -> str:
        return "false"

    @property
    def method(self) -> str:
        return "0 or 1"

    def check(self, column: Column) -> Iterator[DataWarning]:
        yield from super().check(column)
        if len(rows := np.flatnonzero(np.isnan(parse_truths(column)) & ~self.missing(column))):
            template = "{column} is neither true nor false in {count} ({example}), read as missing"
            values = listed(map(quoted, column.take(rows).factorize()[0]), most=3)
            yield DataWarning(template, self.name, len(rows), example=values)


def in_trained_case(texts: Sequence[str], trained: Sequence[str]) -> Sequence[str]:
    """Spell `texts` as in `trained`, if those are truth words: saving a file again recases them."""
    if not are_truths(label for label in trained if not is_na(label)):
        return texts
    spellings = {label.lower(): label for label in trained}
    return [text if text in trained else spellings.get(text.lower(), text) for text in texts]


def parse_truths(column: Column) -> np.ndarray:
    """Return 0 and 1 as float32, with NaN for any other cell."""
    texts, codes = column.factorize()
    truths = [TRUTHS.get(normalise(text), np.nan) for text in texts]
    return np.asarray(np.array(truths, np.float32)[codes])


def read_truths(column: Column, noun: str, hint: str) -> np.ndarray:
    """Return 0 and 1 as float32, with NaN where missing. Raise if a cell is any other text."""
    truths = parse_truths(column)
    if (is_invalid := np.isnan(truths) & ~column.missing).any():
        row = int(is_invalid.argmax())
        found = quoted(column.cell(row))
        message = f"the {noun} {quoted(column.name)} must be {SPELLINGS}, but is {found}"
        hint = f"correct the cell, or {hint}"
        raise InvalidCellError(Problem(message, column.place(row), help=hint))
    return truths
