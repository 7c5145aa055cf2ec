"""Conformal scores by horizon, from a backtest that may have few at some, or none."""

import numpy as np

from netcli.graph import Array

MIN_SCORES, MAX_SCORES = 200, 4000  # for each horizon
USUAL_GROWTH = 0.5  # the power of the horizon by which a random walk's errors grow
GROWTH_PRIOR = 10.0  # how many scores that guess is worth


def scores_by_horizon(scores: Array, horizons: Array) -> Array:
    """Return a sorted column for each horizon, from `scores` that are NaN where there is none.

    A horizon with too few borrows those of its nearest neighbours, scaled by how errors grow.
    """
    is_known = ~np.isnan(scores)
    counts = is_known.sum(axis=0)
    size = int(min(counts.sum(), np.clip(counts.min(), MIN_SCORES, MAX_SCORES)))
    growth, columns = _growth(scores, horizons), []
    for horizon in horizons:
        order = np.argsort(np.abs(np.log(horizons / horizon)), kind="stable")
        near = order[: counts[order].cumsum().searchsorted(size) + 1]
        own = np.sort((scores[:, near] * (horizon / horizons[near]) ** growth)[is_known[:, near]])
        columns.append(own[(np.arange(1, size + 1) * len(own) - 1) // max(size, 1)])
    return np.column_stack(columns)


def _growth(scores: Array, horizons: Array) -> float:
    """Fit the power of the horizon by which the scores grow."""
    rows, columns = np.nonzero(scores > 0)
    if not len(rows):
        return USUAL_GROWTH
    x, y = np.log(horizons[columns]), np.log(scores[rows, columns])
    x -= x.mean()
    return float(np.clip((x @ y + GROWTH_PRIOR * USUAL_GROWTH) / (x @ x + GROWTH_PRIOR), 0, 1))
