"""Numbers: scaled, flagged where missing, and perhaps cut into bins."""

import math
from collections.abc import Iterator, Sequence
from itertools import groupby, zip_longest
from statistics import NormalDist
from typing import Annotated, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, PositiveFloat

from netcli import ops
from netcli.encoders.codes import has_codes
from netcli.encoders.columns.id import counts_rows
from netcli.encoders.encoder import Bins, ColumnOptions, FlaggedEncoder, encoder
from netcli.encoders.numeric import (
    describe_moments,
    is_mostly_numbers,
    mean_and_std,
    read_numbers,
    rounded,
    standardise,
)
from netcli.encoders.ports import Features, Ports
from netcli.encoders.stored import Stored, is_increasing
from netcli.encoders.warnings import DataWarning, Decision
from netcli.errors import quoted
from netcli.graph import Node, constant
from netcli.interchange.onnx_export.operators import stack_last
from netcli.nn.declare import Doc
from netcli.readers.column import MAX_NUMBER, Column, parse_number, sample_indices

QUANTILE_SAMPLE = 20_000  # enough values for quantiles
MIN_LIMIT = 20.0  # in standard deviations
MIN_SPREAD = 0.1  # in standard deviations: values that lie closer are alike to a new network
MIN_ROWS_TO_JUDGE = 10
ROBUST_LIMIT = 3.0  # in spreads
KNOTS = 128
MIN_BIN_WIDTH = 1e-6


class NumberOptions(ColumnOptions):
    """Without `scaling`, a column is standardised unless outliers would squash most values."""

    owner = "a number column"

    scaling: Annotated[
        Literal["standard", "robust", "quantile"] | None,
        Doc(
            "`standard` subtracts the mean and divides by the standard deviation. `robust` "
            "subtracts the median, divides by the distance between the quartiles, and bends the "
            "result smoothly to stay within 3. `quantile` maps the training values to a normal "
            "distribution."
        ),
    ] = None
    bins: Annotated[
        Annotated[int, Field(ge=0, le=1024)] | None,
        Doc("Adds a piecewise-linear encoding at up to this many quantiles."),
    ] = None


class RobustScaling(Stored):
    """`(value - median) / spread`, bent smoothly to stay between -3 and 3."""

    kind: Literal["robust"] = "robust"
    median: float
    spread: PositiveFloat
    is_asked: bool  # by the config, rather than forced by outliers


class QuantileScaling(Stored):
    """Straight lines from `knots` to their normal `scores`, and level beyond the ends."""

    kind: Literal["quantile"] = "quantile"
    knots: tuple[float, ...]
    scores: tuple[float, ...]
    median: float


@encoder("number", samples=[["1.5", "-2", "1e3", "7", "NA"], ["0", "1", "2", "3", "100000"]])
class NumberEncoder(FlaggedEncoder):
    """`(value - mean) / std`, clipped at `limit`, unless it has another `scaling`.

    A subclass that overrides `parse` is a type for any other quantity.
    """

    Options: ClassVar[type[ColumnOptions]] = NumberOptions
    shared_options = "numbers"
    priority = 30
    keeps_spelling = False
    is_strict = True
    unit: ClassVar[str] = "a number"

    flagged: bool = False
    mean: float = 0.0
    std: PositiveFloat = 1.0
    limit: PositiveFloat | None = None
    scaling: RobustScaling | QuantileScaling | None = None
    edges: tuple[float, ...] = ()  # of the bins that the model cuts the scaled value into

    @classmethod
    def detect(cls, column: Column) -> bool:
        return is_mostly_numbers(column) and not has_codes(column)

    @classmethod
    def configure(cls, column: Column, options: NumberOptions) -> NumberOptions:
        hint = "; or give the column another type under `columns`, or leave it out with `ignore`"
        read_numbers(column, hint)
        return options

    @classmethod
    def fit(cls, column: Column, options: NumberOptions) -> Self:
        return cls().fit_numbers(read_numbers(column), options)

    def fit_numbers(self, numbers: np.ndarray, options: NumberOptions) -> Self:
        """Return this encoder with the statistics of `numbers`, where NaN is missing."""
        is_missing = np.isnan(numbers)
        present = numbers[~is_missing] if (flagged := bool(is_missing.any())) else numbers
        mean, std = mean_and_std(present)
        some = present[sample_indices(len(present), QUANTILE_SAMPLE)]
        scaling = _fit_scaling(some, std, options)
        fitted = self.replace(
            missing_share=float(is_missing.mean()) if flagged else 0.0,
            mean=mean,
            std=std,
            flagged=flagged,
            scaling=scaling,
            limit=None if scaling else _clipping_limit(present, mean, std),
        )
        if not options.bins:
            return fitted
        return fitted.replace(edges=_bin_edges(fitted.scale(some), options.bins))

    def continuing(self, earlier: Self, column: Column) -> Self:
        return super().continuing(earlier, column).reaching(earlier.parse(column))

    def reaching(self, numbers: np.ndarray) -> Self:
        """Return this encoder with a `limit` that clips none of `numbers`."""
        if self.limit is None:
            return self
        needed = _clipping_limit(numbers[~np.isnan(numbers)], self.mean, self.std)
        return self.replace(limit=max(self.limit, needed))

    def unfitted(self) -> Self:
        """Return this encoder without its statistics. It still parses."""
        return self.replace(**dict(iter(NumberEncoder())))

    def parse(self, column: Column) -> np.ndarray:
        """Return float64, with NaN where a cell is missing. Raise if one is invalid."""
        return read_numbers(column)

    def transform(self, column: Column) -> np.ndarray:
        numbers = self.parse(column)
        return self.with_flag(self.scale(numbers), np.isnan(numbers))

    def scale(self, numbers: np.ndarray) -> np.ndarray:
        """Return finite float32, with the mean or the median where a number is missing."""
        if isinstance(scaling := self.scaling, RobustScaling):
            scores = standardise(numbers, scaling.median, scaling.spread)
            return np.asarray(scores / np.hypot(1, scores / ROBUST_LIMIT))
        if isinstance(scaling, QuantileScaling):
            filled = np.where(np.isnan(numbers), scaling.median, numbers)
            return np.asarray(np.interp(filled, scaling.knots, scaling.scores), np.float32)
        limit = self.limit or np.inf
        return np.asarray(standardise(numbers, self.mean, self.std).clip(-limit, limit))

    @property
    def embedding(self) -> Bins | None:
        return Bins(self.edges) if self.edges else None

    def to_graph(self, ports: Ports) -> Features:
        ((values, is_missing),) = self.join_graphs([self], ports)
        return Features(values, is_missing[..., 0])

    @classmethod
    def join_graphs(cls, encoders: Sequence[Self], ports: Ports) -> list[Features]:
        """Encode neighbours that share a kind of scaling at once: a wide table is mostly these."""
        parts = []
        for _, neighbours in groupby(encoders, lambda each: type(each.scaling)):
            run = list(neighbours)
            numbers = stack_last([each._port(ports) for each in run])
            is_missing = ops.isnan(numbers)
            markers = [_marked_numbers(ports.missing_in(each.name)) for each in run]
            for row in zip_longest(*markers, fillvalue=math.nan):
                is_missing |= numbers == constant(np.array(row))
            both = ops.concat([scale_graph(run, numbers, is_missing), is_missing], -1)
            order = [at + i * len(run) for at, each in enumerate(run) for i in range(each.width)]
            parts.append(Features(ops.astype(ops.take(both, order, -1), np.float32), is_missing))
        return parts

    @property
    def key_type(self) -> Literal["number"] | None:
        return "number" if self.kind == "number" else None  # other quantities are never codes

    def cell_keys(self, column: Column) -> np.ndarray:
        return self.parse(column)

    def comparable_values(self, column: Column) -> np.ndarray:
        return self.parse(column)

    def keys_to_graph(self, ports: Ports) -> Node:
        return self._port(ports)  # a marker for a missing value is not among the known keys

    def _port(self, ports: Ports) -> Node:
        return ports.input(
            self.name,
            np.float64,
            f"{self.unit}; NaN if missing",
            lambda random, shape: random.normal(self.mean, self.std, shape),
            kind=self.kind,
        )

    @property
    def filling(self) -> str:
        return "the training median" if self.scaling else "the training mean"

    @property
    def method(self) -> str:
        scaling = f"{self.scaling.kind} scaling" if self.scaling else "standardised"
        return scaling + ", with bins" * bool(self.edges)

    def describe_values(self) -> str:
        match self.scaling:
            case RobustScaling(median=median, spread=spread):
                text = f"robustly scaled (median {rounded(median)}, spread {rounded(spread)})"
            case QuantileScaling():
                text = "scaled by quantile"
            case None:
                text = f"standardised ({describe_moments(self.mean, self.std)})"
        return text + (f", and in {len(self.edges) - 1} bins" if self.edges else "")

    def decisions(self, column: Column, is_inferred: bool) -> Iterator[Decision]:
        if is_inferred and counts_rows(column):
            yield Decision(
                "{column} counts the rows, and is an input; `id` leaves it out", self.name
            )
        if isinstance(self.scaling, RobustScaling) and not self.scaling.is_asked:
            template = "robust scaling for {column}, which outliers would squash; `scaling` chooses"
            yield Decision(template, self.name)

    def check_held_out(self, column: Column) -> Iterator[DataWarning]:
        if self.limit is None:
            return
        numbers, reach = self.parse(column), self.limit * self.std
        rows = np.flatnonzero((numbers < self.mean - reach) | (numbers > self.mean + reach))
        if len(rows):
            template = "clipped {count} of {column} far beyond those in training, such as {example}"
            example = f"{quoted(column.cell(rows[0]))} on line {column.line_name(rows[0])}"
            yield DataWarning(template, self.name, len(rows), "value", example, joins_columns=True)

    def is_consistent(self) -> bool:
        if isinstance(scaling := self.scaling, QuantileScaling) and not (
            0 < len(scaling.knots) == len(scaling.scores) and is_increasing(scaling.knots)
        ):
            return False
        return len(self.edges) != 1 and is_increasing(self.edges)


def scale_graph(encoders: Sequence[NumberEncoder], numbers: Node, is_missing: Node) -> Node:
    """Return `scale` as graph, along the last axis. The encoders share one kind of scaling."""

    def clip(values: Node, limit: float | np.ndarray) -> Node:
        return ops.minimum(ops.maximum(values, -limit), limit)

    scalings = [each.scaling for each in encoders]
    if robust := [(x.median, x.spread) for x in scalings if isinstance(x, RobustScaling)]:
        medians, spreads = np.array(robust).T
        scores = clip(ops.where(is_missing, 0, (numbers - medians) / spreads), MAX_NUMBER)
        return scores / ops.sqrt(1 + ops.square(scores / ROBUST_LIMIT))
    if quantiles := [x for x in scalings if isinstance(x, QuantileScaling)]:
        # A column with fewer knots is padded with segments that do not rise.
        size = (len(quantiles), max(1, *(len(x.knots) - 1 for x in quantiles)))
        starts, widths, rises = np.zeros(size), np.ones(size), np.zeros(size)
        for row, each in enumerate(quantiles):
            own = row, slice(len(each.knots) - 1)
            starts[own], widths[own] = each.knots[:-1], np.diff(each.knots)
            rises[own] = np.diff(each.scores)
        filled = ops.where(is_missing, np.array([x.median for x in quantiles]), numbers)
        passed = (filled[..., None] - constant(starts)) / constant(widths)
        risen = ops.sum(ops.minimum(ops.maximum(passed, 0), 1) * constant(rises), -1)
        return risen + np.array([x.scores[0] for x in quantiles])
    means, stds, limits = np.array([(x.mean, x.std, x.limit or MAX_NUMBER) for x in encoders]).T
    return clip(ops.where(is_missing, 0, (numbers - means) / stds), limits)


def _marked_numbers(markers: Sequence[str]) -> list[float]:
    return [x for marker in markers if not math.isnan(x := parse_number(marker.strip()))]


def _clipping_limit(values: np.ndarray, mean: float, std: float) -> float:
    """Return a standard score well beyond those of `values`, so that only a wild one is clipped."""
    farthest = max(values.max(initial=mean) - mean, mean - values.min(initial=mean))
    return max(MIN_LIMIT, 2 * float(farthest) / std)


def _fit_scaling(
    values: np.ndarray, std: float, options: NumberOptions
) -> RobustScaling | QuantileScaling | None:
    if options.scaling == "standard" or not len(values):
        return None
    ordered = np.sort(values)
    low, median, high = (float(ordered[(len(ordered) - 1) * i // 4]) for i in (1, 2, 3))
    if options.scaling == "quantile":
        return _fit_quantiles(ordered, median)
    # Values at the median are left out, or a rare flag would seem to have no spread.
    distances = np.sort(np.abs(ordered[ordered != median] - median))
    usual = float(distances[(len(distances) - 1) * 3 // 4]) if len(distances) else std
    is_squashed = len(values) >= MIN_ROWS_TO_JUDGE and usual < MIN_SPREAD * std
    if options.scaling is None and not is_squashed:
        return None
    return RobustScaling(median=median, spread=high - low or usual, is_asked=bool(options.scaling))


def _fit_quantiles(ordered: np.ndarray, median: float) -> QuantileScaling:
    knots = np.unique(ordered[np.linspace(0, len(ordered) - 1, KNOTS).astype(np.intp)])
    # Equal values share the middle of their ranks.
    ranks = (ordered.searchsorted(knots) + ordered.searchsorted(knots, side="right")) / 2
    fractions = (ranks / len(ordered)).clip(0.5 / KNOTS, 1 - 0.5 / KNOTS)
    scores = tuple(map(NormalDist().inv_cdf, fractions.tolist()))
    return QuantileScaling(knots=tuple(knots.tolist()), scores=scores, median=median)


def _bin_edges(values: np.ndarray, bins: int) -> tuple[float, ...]:
    """Return quantiles, except that no value counts for more than a bin, as zero often would."""
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) > bins + 1:
        totals = np.cumsum(np.minimum(counts, len(values) / bins))
        distinct = distinct[totals.searchsorted(np.linspace(0, totals[-1], bins + 1))]
    edges = distinct[np.diff(distinct, prepend=-np.inf) > MIN_BIN_WIDTH]
    return tuple(edges.tolist()) if len(edges) > 2 else ()  # one bin would repeat the number
