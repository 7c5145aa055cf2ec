"""A column of text as a sequence of tokens, for a model that starts with an `embedding`."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Annotated, Self

import numpy as np
from pydantic import Field

from netcli import ops
from netcli.encoders.inputs.base import (
    ColumnSummary,
    Input,
    Mix,
    Values,
    input_kind,
    require_columns,
)
from netcli.encoders.inputs.tokens import MAX_WORDS, UNKNOWN
from netcli.encoders.ports import Ports, one_of
from netcli.encoders.stored import Fraction, Shape
from netcli.encoders.warnings import DataWarning, WarningTotals
from netcli.encoders.words import (
    TokenUnit,
    count_tokens,
    cut_warnings,
    padded_indices,
    token_pattern,
    tokenise,
)
from netcli.graph import Node
from netcli.interchange.onnx_export.operators import TEXT
from netcli.interchange.onnx_export.strings import look_up
from netcli.readers.column import Column
from netcli.readers.table import Allocate

PADDING = "<padding>"
SAMPLED_CELLS = 200_000

CellLength = Annotated[int, Field(gt=0, le=100_000)]  # in tokens


@input_kind("sequence")
class SequenceInput(Input):
    """int32 indices into `meanings`: padding, which is 0, and then a cell's first tokens."""

    name: str
    missing_share: Fraction
    unit: TokenUnit
    shape: tuple[CellLength]
    meanings: tuple[str, ...]
    symbols: bool = False  # whether emoji and punctuation are tokens too

    @staticmethod
    def fit(column: Column, unit: TokenUnit, symbols: bool, length: int | None) -> "SequenceInput":
        counts, usual_length = count_tokens(column, unit, symbols, SAMPLED_CELLS)
        commonest = sorted(counts, key=lambda token: (-counts[token], token))[: MAX_WORDS - 2]
        return SequenceInput(
            name=column.name,
            missing_share=float(column.missing.mean()),
            unit=unit,
            shape=(length or usual_length,),
            meanings=(PADDING, UNKNOWN, *sorted(commonest)),
            symbols=symbols,
        )

    @property
    def row_shape(self) -> Shape:
        return self.shape

    @property
    def features(self) -> tuple[str, ...]:
        return self.meanings

    @property
    def vocabulary(self) -> int:
        return len(self.meanings)

    @cached_property
    def _indices(self) -> dict[str, int]:
        return {token: index for index, token in enumerate(self.meanings)} | {"": 0}

    def _index_of(self, token: str) -> int:
        return self._indices.get(token, self._indices[UNKNOWN])

    def transform(self, values: Values, file: str, allocate: Allocate = np.empty) -> np.ndarray:
        if isinstance(values, np.ndarray) and values.dtype.kind == "U":  # already cut into tokens
            return np.asarray(np.vectorize(self._index_of, [np.int32])(values))
        (column,) = require_columns(values, file)
        return padded_indices(
            column, self.unit, self.symbols, self.shape[0], self._index_of, allocate
        )

    def continuing(self, earlier: Self, values: Values) -> Self:
        if (self.unit, self.symbols) != (earlier.unit, earlier.symbols):
            return self
        meanings = tuple(dict.fromkeys(earlier.meanings + self.meanings))[: 2 * MAX_WORDS]
        return earlier.replace(meanings=meanings, missing_share=self.missing_share)

    def extends(self, earlier: Input) -> bool:
        return self.meanings[: len(earlier.features)] == earlier.features

    def indices_in(self, earlier: Input) -> list[int] | None:
        if isinstance(earlier, SequenceInput) and earlier.unit == self.unit:
            return [*map(earlier._index_of, self.meanings)]
        return None

    def to_graph(self, ports: Ports, name: str, columns: Sequence[str]) -> Node:
        texts = ports.input(
            self.name,
            TEXT,
            f"empty strings, then the first {self.unit}"
            + ", in lower case" * (self.unit == "words"),
            one_of(self.meanings),
            shape=self.shape,
            kind="text",
            unit=self.unit,
            pattern=token_pattern(self.unit, self.symbols),
            vocabulary=self.meanings,
        )
        return ops.astype(look_up(texts, self._indices, self._indices[UNKNOWN]), np.int32)

    def word_spans(self) -> list[tuple[str, slice]]:
        return [(self.name, slice(0, self.shape[0]))]

    def tokens_of(self, column: Column) -> list[Sequence[str]]:
        return tokenise(column.texts(), self.unit, self.symbols)

    def typical_rows(self, rows: np.ndarray, mix: Mix) -> np.ndarray:
        return np.zeros_like(rows[:1])

    def summarise(self, rows: np.ndarray) -> np.ndarray:
        return np.asarray(np.count_nonzero(rows, axis=1, keepdims=True))

    def describe(self) -> str:
        return f"up to {self.shape[0]:,} {self.unit}, as indices among {self.vocabulary:,}"

    def describe_columns(self, names: Sequence[str]) -> Iterator[ColumnSummary]:
        yield ColumnSummary(self.name, "text", self.missing_share, self.describe())

    def check_training(self, values: Values, name: str, names: Sequence[str]) -> Iterator[str]:
        return iter(WarningTotals().add(self.check(values)).lines())

    def check(self, values: Values) -> Iterator[DataWarning]:
        for column in values if isinstance(values, list) else ():
            yield from cut_warnings(column, self.unit, self.symbols, self.shape[0])

    def is_consistent(self, steps: Shape) -> bool:
        return not steps and UNKNOWN in self.meanings
