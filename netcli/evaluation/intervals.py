"""95% confidence intervals, by a jackknife that leaves out a block of rows at a time."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from netcli.data import Split
from netcli.encoders import CategoricalTarget, Target
from netcli.evaluation.monitor import Metrics
from netcli.graph import Array
from netcli.metrics import MetricTotals, find_metric
from netcli.readers.column import sample_indices

Interval = tuple[float, float]

Z = 1.959964
MIN_BLOCKS, MAX_BLOCKS = 20, 100
MAX_SCORED_OUTPUTS = 2**19  # over all the blocks, unless there would be too few
MAX_KEPT_OUTPUTS, MIN_KEPT_ROWS = 2**20, 200
MAX_KEPT_WIDTH = 2**20  # larger rows, as of a large vocabulary, are scored by block as they come
LOSS_BOUNDS = (0, math.inf)


@dataclass(frozen=True)
class Jackknife:
    """The block of each row of a split. Rows that are not independent share one."""

    blocks: Array
    units: int  # how many independent rows or groups there are
    kept: Array  # the rows whose outputs are kept; all, unless those are very many

    @staticmethod
    def of(split: Split, width: int) -> "Jackknife":
        """`width` is the number of outputs in a row."""
        count, units = len(split), np.arange(len(split))
        if split.groups:
            units = np.unique(split.groups.at(split.positions), return_inverse=True)[1]
        elif any(field.span for field in split.inputs.values()):  # neighbours are alike
            units = np.unique(units * MIN_BLOCKS // count, return_inverse=True)[1]
        wanted = np.clip(MAX_SCORED_OUTPUTS // (count * width), MIN_BLOCKS, MAX_BLOCKS)
        kept = sample_indices(count, max(MIN_KEPT_ROWS, MAX_KEPT_OUTPUTS // width))
        kept = kept[: 0 if width > MAX_KEPT_WIDTH else None]
        # In turn, a file that alternates its classes would give each block just one.
        blocks = np.argsort(np.sin(np.arange(units.max() + 1.0) ** 2))[units] % wanted
        return Jackknife(blocks, int(units.max()) + 1, kept)

    def mean_margin(self, values: Array) -> float:
        """Return half the width of an interval for the mean of a value from each row."""
        sums, sizes = np.bincount(self.blocks, values), np.bincount(self.blocks)
        return _margin((sums.sum() - sums) / np.maximum(len(values) - sizes, 1))

    def loss_interval(self, losses: Array) -> Interval | None:
        bounds = LOSS_BOUNDS if (losses >= 0).all() else (-math.inf, math.inf)
        return _within(bounds, float(losses.mean()), self.mean_margin(losses))

    def block_intervals(
        self, metrics: Metrics, blocks: Sequence[MetricTotals]
    ) -> dict[str, Interval]:
        """Return intervals from each block's own metrics, if no rows are `kept`.

        A metric is taken for the mean of its blocks', by their sizes: a geometric mean if it has
        no upper bound. That is exact for accuracy and perplexity.
        """
        found, results = {}, [each.result() for each in blocks if each.rows]
        sizes = np.array([each.rows for each in blocks if each.rows])
        for name, value in metrics.items():
            if (declared := find_metric(name)) and isinstance(value, float):
                values = np.array([each[name] for each in results])
                is_geometric = declared.bounds == (0, math.inf) and (values > 0).all()
                sums = sizes * (np.log(values) if is_geometric else values)
                partial = (sums.sum() - sums) / (sizes.sum() - sizes)
                margin = _margin(np.exp(partial) if is_geometric else partial)
                if declared.bounds != (0, 1) or math.isnan(value):
                    found[name] = _within(declared.bounds, value, margin)
                else:
                    trials = _trials(value, margin) or self.units
                    found[name] = wilson(value, min(trials, sizes.sum()))
        return {name: interval for name, interval in found.items() if interval}

    def intervals(
        self,
        metrics: Metrics,
        totals: Callable[[], MetricTotals],
        target: Target,
        outputs: Array,
        expected: Array,
    ) -> dict[str, Interval]:
        """`outputs` and `expected` are of the `kept` rows, and `metrics` of them all."""
        blocks, partial = self.blocks[self.kept], []
        for block in np.unique(blocks):
            (own := totals()).add(outputs[blocks != block], expected[blocks != block])
            partial.append(own.result())
        are_independent = self.units == len(self.blocks)
        scale = math.sqrt(len(self.kept) / len(self.blocks)) if are_independent else 1
        are_trials = are_independent and len(target.leading_shape) < 2  # an image has many pixels
        found = {}
        for name, value in metrics.items():
            if not (declared := find_metric(name)) or not isinstance(value, float):
                continue
            margin = scale * _margin(np.array([each[name] for each in partial]))
            if declared.bounds != (0, 1) or math.isnan(value):
                found[name] = _within(declared.bounds, value, margin)
            elif declared.counts_rows and (are_trials or not margin > 0):
                found[name] = wilson(value, self.units)
            elif trials := _trials(value, margin):
                found[name] = wilson(value, min(trials, len(self.blocks) * expected[0].size))
            else:  # no row moves a perfect score, which rests on the rarest class
                found[name] = wilson(value, min(self.units, _rarest_count(target, expected)))
        return {name: interval for name, interval in found.items() if interval}


def wilson(fraction: float, trials: float) -> Interval:
    """Return the score interval of Wilson (1927), which stays wide at 0 and at 1."""
    pull = Z**2 / trials
    centre = (fraction + pull / 2) / (1 + pull)
    half = math.sqrt(pull * (fraction * (1 - fraction) + pull / 4)) / (1 + pull)
    return min(fraction, max(centre - half, 0.0)), max(fraction, min(centre + half, 1.0))


def student_t(freedom: int) -> float:
    """Return the 97.5th percentile, by its series in 1 / freedom. It is within 2% from 2."""
    return Z + 2.3723 / freedom + 2.8225 / freedom**2 + 2.5558 / freedom**3 + 1.59 / freedom**4


def _margin(partial: Array) -> float:
    """Return half an interval's width, from the value without each block; NaN if it has none."""
    if (count := len(partial := partial[np.isfinite(partial)])) < 2:
        return math.nan
    return student_t(count - 1) * math.sqrt((count - 1) * partial.var())


def _trials(fraction: float, margin: float) -> float:
    """Return how many trials would leave a fraction this uncertain, or 0 if that is unknown."""
    return fraction * (1 - fraction) * (Z / margin) ** 2 if margin > 0 else 0


def _within(bounds: Interval, value: float, margin: float) -> Interval | None:
    """The distance from a bound, as of an error from 0, is uncertain by a factor."""
    if not math.isfinite(value + margin):
        return None
    bound = next((each for each in bounds if math.isfinite(each)), value)
    if not (distance := value - bound):
        return value - margin, value + margin
    factor = math.exp(min(margin / abs(distance), 10))
    low, high = sorted((bound + distance / factor, bound + distance * factor))
    return low, high


def _rarest_count(target: Target, expected: Array) -> int:
    if not isinstance(target, CategoricalTarget):
        return len(expected)
    actual = target.actual(expected)
    counts = actual.sum(axis=0) if actual.dtype == bool else np.bincount(actual[actual >= 0])
    return int(min(counts[counts > 0], default=1))
