"""Metrics for numbers. With several outputs a row, each is a mean over the outputs."""

import math

import numpy as np

from netcli.encoders import NumberTarget
from netcli.metrics.metric import Statistic, metric

REGRESSION = ("regression",)
_ACTUAL, _PREDICTED = [1, 2, 3, 6], [1, 2, 6, 2]


class ErrorSums(Statistic):
    """Each output's squared and absolute errors, and its targets' spread, all standardised."""

    target: NumberTarget
    counts = origin = sums = np.zeros(())

    def add(self, outputs: np.ndarray, expected: np.ndarray) -> None:
        actual, is_known = self.target.observed(expected.astype(np.float64))
        # Measured from one of their own, equal targets have a variance of exactly zero.
        first = np.take_along_axis(actual, is_known.argmax(axis=0)[None], 0)[0]
        self.origin = np.where(self.counts, self.origin, first)
        errors, offsets = outputs.reshape(actual.shape) - actual, actual - self.origin
        terms = errors**2, np.abs(errors), offsets, offsets**2
        self.sums = self.sums + np.stack([term.sum(axis=0, where=is_known) for term in terms])
        self.counts = self.counts + is_known.sum(axis=0)

    @property
    def means(self) -> np.ndarray:
        """For the outputs that any row has an actual value of."""
        return np.asarray(self.sums[:, self.counts > 0] / self.counts[self.counts > 0])


@metric(
    tasks=REGRESSION,
    higher_is_better=False,
    over=ErrorSums,
    samples=[(_ACTUAL, _PREDICTED, 2.5)],
    bounds=(0, math.inf),
)
def rmse(errors: ErrorSums) -> float:
    """The root of the mean squared error."""
    return math.sqrt(np.mean(errors.means[0] * errors.target.std**2))


@metric(
    tasks=REGRESSION,
    higher_is_better=False,
    over=ErrorSums,
    samples=[(_ACTUAL, _PREDICTED, 1.75)],
    bounds=(0, math.inf),
)
def mae(errors: ErrorSums) -> float:
    """The mean absolute error."""
    return float(np.mean(errors.means[1] * errors.target.std))


@metric(
    tasks=REGRESSION,
    higher_is_better=True,
    over=ErrorSums,
    samples=[(_ACTUAL, _PREDICTED, 1 - 25 / 14)],
    bounds=(-math.inf, 1),
)
def r2(errors: ErrorSums) -> float:
    """The fraction of the variance that is explained, over the outputs whose targets vary."""
    squared, _, offset, squared_offset = errors.means
    variance = squared_offset - offset**2
    unexplained = np.extract(variance > 0, squared / variance)
    # Rounded, so that the rows' own mean scores zero.
    return 1 - round(float(unexplained.mean()), 13) if unexplained.size else math.nan
