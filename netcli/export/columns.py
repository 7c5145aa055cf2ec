"""`netcli.datasets.columns` once more, as graph: from a raw column to its stored features."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from netcli import ops
from netcli.datasets.column import LARGEST_NUMBER, parse_number, quoted
from netcli.datasets.columns.booleans import SPELLINGS, TRUTHS
from netcli.datasets.columns.numbers import ROBUST_LIMIT
from netcli.datasets.columns.words import pattern_for_python
from netcli.datasets.encoding import (
    BooleanColumn,
    CategoryColumn,
    DateColumn,
    FlaggedColumn,
    NumberColumn,
    QuantileScaling,
    RobustScaling,
    TextColumn,
)
from netcli.errors import counted
from netcli.export import dates, spellings
from netcli.export.ports import Inputs
from netcli.export.strings import is_among, looked_up, provided, text
from netcli.graph import Node, Shape, constant
from netcli.interchange.onnx_export.operators import TEXT, elementwise_operator
from netcli.ops.gather_scatter import positions

_MISSING_TRUTH, _NO_TRUTH = 2, 3


class Encoded(NamedTuple):
    values: Node
    is_missing: Node


@dataclass(frozen=True)
class Reader:
    """Of one column, which has a cell for each of `steps`."""

    inputs: Inputs
    steps: Shape
    missing: tuple[str, ...]
    labels: Mapping[str, str]  # for a target's own past

    def features(self, fitted: FlaggedColumn | CategoryColumn | TextColumn) -> Encoded:
        """float32, along a new last axis."""
        match fitted:
            case NumberColumn():
                values, is_missing = self._numbers(fitted)
            case BooleanColumn():
                values, is_missing = self._booleans(fitted)
            case DateColumn():
                values, is_missing = self._dates(fitted)
            case TextColumn():
                values, is_missing = self._words(fitted)
            case CategoryColumn():
                found, is_missing = self.categories(fitted)
                found = found[..., None]
                values = found + 1 if fitted.units else found == positions(fitted.width)
        parts = [values]
        if isinstance(fitted, FlaggedColumn) and fitted.flagged:
            parts.append(is_missing[..., None])
        return Encoded(ops.concat([ops.astype(x, np.float32) for x in parts], -1), is_missing)

    def categories(self, fitted: CategoryColumn) -> Encoded:
        """Each cell's place among the categories, or -1."""
        count = sum(map(bool, fitted.categories))  # a gap is the empty one
        texts = self.inputs.ask(
            fitted.name,
            self.steps,
            TEXT,
            f"one of {counted(count, 'category', 'categories')}; empty if missing",
            kind="category",
            categories=fitted.categories,
        )
        table = spellings.category_indices(fitted, self.missing, self.labels)
        gaps = spellings.category_gaps(fitted, self.missing, self.labels)
        return Encoded(looked_up(texts, table, -1), is_among(texts, gaps))

    def standardised(self, columns: Sequence[NumberColumn]) -> Node:
        """Columns with no other `scaling` are encoded at once: a wide table is mostly these."""
        numbers = ops.stack(list(map(self._raw_numbers, columns)), -1)
        is_missing = self._gaps(numbers)
        both = ops.concat([_standard(numbers, is_missing, columns), is_missing], -1)
        places = [
            at + part * len(columns)
            for at, each in enumerate(columns)
            for part in range(each.width)
        ]
        return ops.astype(ops.take(both, places, -1), np.float32)

    def _numbers(self, fitted: NumberColumn) -> Encoded:
        is_missing = self._gaps(numbers := self._raw_numbers(fitted))
        return Encoded(_scaled(numbers, is_missing, fitted)[..., None], is_missing)

    def _raw_numbers(self, fitted: NumberColumn) -> Node:
        holds = "a number; NaN if missing"
        return self.inputs.ask(fitted.name, self.steps, np.float64, holds, kind="number")

    def _gaps(self, numbers: Node) -> Node:
        is_missing = ops.isnan(numbers)
        for marker in (parse_number(marker.strip()) for marker in self.missing):
            if not math.isnan(marker):
                is_missing |= numbers == marker
        return is_missing

    def _booleans(self, fitted: BooleanColumn) -> Encoded:
        holds = f"{SPELLINGS}; empty if missing"
        texts = self.inputs.ask(fitted.name, self.steps, TEXT, holds, kind="boolean")
        table = {
            each: truth for word, truth in TRUTHS.items() for each in spellings.spellings([word])
        }
        table |= dict.fromkeys(spellings.gaps(self.missing), _MISSING_TRUTH)
        found = looked_up(texts, table, _NO_TRUTH)
        found = provided(found != _NO_TRUTH, found, f"{quoted(fitted.name)} must be {SPELLINGS}")
        return Encoded((found == 1)[..., None], found == _MISSING_TRUTH)

    def _dates(self, fitted: DateColumn) -> Encoded:
        holds = f"a date as {dates.FORM}; empty if missing"
        texts = self.inputs.ask(
            fitted.name, self.steps, TEXT, holds, kind="date", format=fitted.format
        )
        is_missing = is_among(texts, spellings.gaps(self.missing))
        filled = elementwise_operator("Where", is_missing, text(dates.EPOCH), texts)
        read = dates.Dates(filled, f"{quoted(fitted.name)} must be a date as {dates.FORM}")
        cycles = (feature for cycle in fitted.cycles for feature in read.features(cycle))
        features = ops.stack([_scaled(read.seconds, is_missing, fitted.trend), *cycles], -1)
        return Encoded(ops.where(is_missing[..., None], 0, features), is_missing)

    def _words(self, fitted: TextColumn) -> Encoded:
        """ONNX cannot see a string's bytes, so the caller hashes the words."""
        buckets = self.inputs.ask(
            fitted.name,
            (*self.steps, fitted.length),
            np.int64,
            f"zeros, then 1 + crc32(word) % {fitted.buckets} for each first word, in lower case",
            kind="text",
            unit="words",
            pattern=pattern_for_python("words"),
            buckets=fitted.buckets,
        )
        return Encoded(buckets, buckets[..., -1] == 0)


def _scaled(numbers: Node, is_missing: Node, fitted: NumberColumn) -> Node:
    match fitted.scaling:
        case RobustScaling(median=median, spread=spread):
            scores = _within(ops.where(is_missing, 0, (numbers - median) / spread), LARGEST_NUMBER)
            return scores / ops.sqrt(1 + ops.square(scores / ROBUST_LIMIT))
        case QuantileScaling(knots=knots, scores=normal, median=median):
            filled = ops.where(is_missing, median, numbers)[..., None]
            passed = (filled - constant(knots[:-1], np.float64)) / constant(np.diff(knots))
            shares = ops.minimum(ops.maximum(passed, 0), 1)
            return normal[0] + ops.sum(shares * constant(np.diff(normal)), -1)
        case None:
            return _standard(numbers, is_missing, [fitted])


def _standard(numbers: Node, is_missing: Node, columns: Sequence[NumberColumn]) -> Node:
    means, stds, limits = np.array([(x.mean, x.std, x.limit or LARGEST_NUMBER) for x in columns]).T
    return _within(ops.where(is_missing, 0, (numbers - means) / stds), limits)


def _within(scores: Node, limit: float | np.ndarray) -> Node:
    return ops.minimum(ops.maximum(scores, -limit), limit)
