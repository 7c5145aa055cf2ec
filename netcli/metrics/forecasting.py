"""Metrics that weigh series of unlike sizes alike. Each is a mean over the horizons."""

import math

import numpy as np

from netcli.encoders import ForecastTarget
from netcli.metrics.metric import Statistic, metric

FORECASTING = ("forecasting",)
_ACTUAL, _PREDICTED = [1, 2, 3, 0], [1, 6, 1, 0]  # of a series that usually changes by 1


def scaled_errors(target: ForecastTarget, outputs: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """Return the terms of MASE, those of sMAPE, and whether each counts, by row and horizon."""
    stored, is_known = target.observed(expected)
    actual, predicted = (target.inverse_transform(x) for x in (stored, outputs))
    sizes = np.abs(actual) + np.abs(predicted)
    symmetric = 200 * np.abs(actual - predicted) / np.where(sizes, sizes, 1)
    return np.stack([target.row_errors(outputs, expected)[0], symmetric * is_known, is_known])


class ScaledErrors(Statistic):
    target: ForecastTarget
    sums = np.zeros(())

    def add(self, outputs: np.ndarray, expected: np.ndarray) -> None:
        self.sums = self.sums + scaled_errors(self.target, outputs, expected).sum(axis=1)

    @property
    def means(self) -> np.ndarray:
        sums = self.sums[:, self.sums[2] > 0]
        return np.asarray((sums / sums[2]).sum(axis=1) / sums.shape[1])


@metric(
    tasks=FORECASTING,
    higher_is_better=False,
    over=ScaledErrors,
    samples=[(_ACTUAL, _PREDICTED, 1.5)],
    bounds=(0, math.inf),
)
def mase(errors: ScaledErrors) -> float:
    """The mean absolute error, over the series' mean change from one season to the next."""
    return float(errors.means[0])


@metric(
    tasks=FORECASTING,
    higher_is_better=False,
    over=ScaledErrors,
    samples=[(_ACTUAL, _PREDICTED, 50)],
    bounds=(0, 200),
)
def smape(errors: ScaledErrors) -> float:
    """The absolute error as a percentage of the mean of the actual and the forecast size."""
    return float(errors.means[1])
