"""Numbers: scaled, with a flag where they are missing, and perhaps cut into bins."""

from statistics import NormalDist

import numpy as np

from netcli.datasets.column import Column
from netcli.datasets.columns.sampling import LARGE_SAMPLE, sample
from netcli.datasets.encoding import NumberColumn, QuantileScaling, RobustScaling
from netcli.datasets.numeric import mean_and_std, read_numbers, standardise
from netcli.spec.columns import NumberOptions

MIN_LIMIT = 20.0  # in deviations
CRUSHED = 0.1  # in deviations: values that lie this close are alike to a new network
MIN_ROWS_TO_JUDGE = 10
ROBUST_LIMIT = 3.0  # in spreads
KNOTS = 128
MIN_BIN_WIDTH = 1e-6


def fit(column: Column, training: np.ndarray, options: NumberOptions) -> NumberColumn:
    hint = "; or give the column another type under `columns`, or leave it out with `ignore`"
    return fit_values(column.name, read_numbers(column, hint)[training], options)


def fit_values(name: str, numbers: np.ndarray, options: NumberOptions) -> NumberColumn:
    is_missing = np.isnan(numbers)
    present = numbers[~is_missing] if (flagged := bool(is_missing.any())) else numbers
    mean, std = mean_and_std(present)
    some = present[sample(len(present), LARGE_SAMPLE)]
    scaling = _scaling(some, std, options)
    fitted = NumberColumn(
        name=name,
        missing_share=float(is_missing.mean()),
        mean=mean,
        std=std,
        flagged=flagged,
        scaling=scaling,
        limit=None if scaling else _limit(present, mean, std),
    )
    if not options.bins:
        return fitted
    return fitted.model_copy(update={"edges": _edges(scaled(some, fitted), options.bins)})


def encode(column: Column, fitted: NumberColumn, into: np.ndarray) -> None:
    numbers = read_numbers(column)
    into[:, 0] = scaled(numbers, fitted)
    if fitted.flagged:
        into[:, 1] = np.isnan(numbers)


def describe(fitted: NumberColumn) -> str:
    match fitted.scaling:
        case RobustScaling(median=median, spread=spread):
            text = f"robustly scaled (median {_rounded(median)}, spread {_rounded(spread)})"
        case QuantileScaling():
            text = "scaled by quantile"
        case None:
            text = f"standardised ({describe_moments(fitted.mean, fitted.std)})"
    return text + (f", and in {len(fitted.edges) - 1} bins" if fitted.edges else "")


def describe_moments(mean: float, std: float) -> str:
    return f"mean {_rounded(mean)}, standard deviation {_rounded(std)}"


def scaled(numbers: np.ndarray, fitted: NumberColumn) -> np.ndarray:
    """As finite float32, with the mean or the median where a number is missing."""
    match fitted.scaling:
        case RobustScaling(median=median, spread=spread):
            scores = standardise(numbers, median, spread)
            return np.asarray(scores / np.hypot(1, scores / ROBUST_LIMIT))
        case QuantileScaling(knots=knots, scores=normal, median=median):
            filled = np.nan_to_num(numbers, nan=median)
            return np.asarray(np.interp(filled, knots, normal), dtype=np.float32)
        case None:
            scores = standardise(numbers, fitted.mean, fitted.std)
            limit = fitted.limit or np.inf
            return np.asarray(scores.clip(-limit, limit))


def _limit(values: np.ndarray, mean: float, std: float) -> float:
    """A standard score well beyond those of `values`, so that only a wild one is clipped."""
    farthest = max(values.max(initial=mean) - mean, mean - values.min(initial=mean))
    return max(MIN_LIMIT, 2 * float(farthest) / std)


def _scaling(
    values: np.ndarray, std: float, options: NumberOptions
) -> RobustScaling | QuantileScaling | None:
    if options.scaling == "standard" or not len(values):
        return None
    ordered = np.sort(values)
    low, median, high = (float(ordered[(len(ordered) - 1) * i // 4]) for i in (1, 2, 3))
    if options.scaling == "quantile":
        return _by_quantile(ordered, median)
    # Values at the median are left out, or a rare flag would seem to have no spread.
    distances = np.abs(ordered[ordered != median] - median)
    usual = float(np.quantile(distances, 0.75, method="lower")) if len(distances) else std
    is_crushed = len(values) >= MIN_ROWS_TO_JUDGE and usual < CRUSHED * std
    if options.scaling is None and not is_crushed:
        return None
    return RobustScaling(median=median, spread=high - low or usual, is_asked=bool(options.scaling))


def _by_quantile(ordered: np.ndarray, median: float) -> QuantileScaling:
    knots = np.unique(ordered[np.linspace(0, len(ordered) - 1, KNOTS).astype(np.intp)])
    # Equal values share the middle of their ranks.
    ranks = (ordered.searchsorted(knots) + ordered.searchsorted(knots, side="right")) / 2
    shares = (ranks / len(ordered)).clip(0.5 / KNOTS, 1 - 0.5 / KNOTS)
    scores = tuple(map(NormalDist().inv_cdf, shares.tolist()))
    return QuantileScaling(knots=tuple(knots.tolist()), scores=scores, median=median)


def _edges(values: np.ndarray, bins: int) -> tuple[float, ...]:
    """At quantiles, except that no value counts for more than a bin, as zero often would."""
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) > bins + 1:
        totals = np.cumsum(np.minimum(counts, len(values) / bins))
        distinct = distinct[totals.searchsorted(np.linspace(0, totals[-1], bins + 1))]
    edges = distinct[np.diff(distinct, prepend=-np.inf) > MIN_BIN_WIDTH]
    return tuple(edges.tolist()) if len(edges) > 2 else ()  # one bin would repeat the number


def _rounded(value: float) -> str:
    return f"{value:,.0f}" if 1e3 <= abs(value) < 1e12 else f"{value:.4g}"
