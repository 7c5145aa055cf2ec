"""How large a row's error is likely to be: boosted decision stumps, on the logarithm of its size.

A stump is a feature's index, a threshold, and what a larger value adds to that logarithm.
"""

from dataclasses import dataclass

import numpy as np

from netcli.graph import Array
from netcli.readers.column import sample_indices

FOLDS, BINS = 4, 16
MAX_ROUNDS, PATIENCE, RATE = 120, 12, 0.3
PRIOR_ROWS = 10  # with the usual error, on each side of a threshold
MAX_RATIO = 5.0  # of an error to its scale, so that one outlier decides little
MAX_FITTED_VALUES, MIN_FITTED_ROWS = 200_000, 1000


def error_scales(stumps: Array, features: Array) -> Array:
    """Return each row's scale, which is only relative."""
    indices, thresholds, steps = stumps.T
    is_above = features.take(indices.astype(np.intp), axis=1, mode="clip") > thresholds
    return np.asarray(np.exp((is_above * steps).sum(axis=1)))


def fit_error_scale(features: Array, errors: Array, judged: int) -> tuple[Array, Array]:
    """Return the stumps, and the scales of the first `judged` rows from stumps that left each out.

    Those rows choose the number of stumps, which is 0 if the features say nothing of the errors.
    """
    edges = np.quantile(features, np.arange(1, BINS) / BINS, axis=0, method="lower").T
    bins = np.array([own.searchsorted(x) for own, x in zip(edges, features.T, strict=True)])
    rows, errors = np.arange(len(errors)), errors / (errors.mean() or 1)
    count = max(MAX_FITTED_VALUES // len(bins), MIN_FITTED_ROWS)
    folds = [
        _Booster.of(bins, errors, own[sample_indices(len(own), count)])
        for own in (rows[rows % FOLDS != fold] for fold in range(FOLDS))
    ]
    best_loss, best_round, best_logs = np.inf, 0, np.zeros(judged)
    for done in range(MAX_ROUNDS):
        logs = np.choose(rows[:judged] % FOLDS, [each.logs[:judged] for each in folds])
        ratios = errors[:judged] * np.exp(-logs)
        ratios = np.minimum(ratios, MAX_RATIO * ratios.mean())
        # The likelihood of exponential errors, at their best overall level.
        if (loss := np.log(ratios.mean() or 1) + logs.mean()) < best_loss:
            best_loss, best_round, best_logs = loss, done, logs
        if done - best_round >= PATIENCE:
            break
        for each in folds:
            each.add_stump()
    kept = [stump for each in folds for stump in each.stumps[:best_round]]
    stumps = np.array([(at, edges[at, edge], step / FOLDS) for at, edge, step in kept])
    stumps = stumps.reshape(-1, 3)
    level = np.log(error_scales(stumps, features[:judged])).mean() - best_logs.mean()
    return stumps, np.exp(best_logs + level)


@dataclass
class _Booster:
    bins: Array  # by feature and row
    errors: Array
    rows: Array  # those that it learns from
    slots: Array  # of those rows, among all the features' bins
    counts: Array  # of those rows, by feature, up to each bin
    logs: Array  # of all the rows' scales
    stumps: list[tuple[int, int, float]]  # each with a bin for its threshold

    @staticmethod
    def of(bins: Array, errors: Array, rows: Array) -> "_Booster":
        slots = (bins[:, rows] + BINS * np.arange(len(bins))[:, None]).ravel()
        counts = np.bincount(slots, minlength=BINS * len(bins)).reshape(-1, BINS).cumsum(axis=1)
        return _Booster(bins, errors, rows, slots, counts, np.zeros(len(errors)), [])

    def add_stump(self) -> None:
        ratios = (self.errors * np.exp(-self.logs))[self.rows]
        if not ratios.any():
            self.stumps.append((0, 0, 0.0))
            return
        ratios = np.minimum(ratios / ratios.mean(), MAX_RATIO)
        weights = np.tile(ratios / ratios.mean(), len(self.bins))
        sums = np.bincount(self.slots, weights, self.counts.size).reshape(-1, BINS).cumsum(axis=1)
        sizes = np.array([self.counts, len(ratios) - self.counts])[..., :-1] + PRIOR_ROWS
        means = np.log((np.array([sums, len(ratios) - sums])[..., :-1] + PRIOR_ROWS) / sizes)
        at, edge = divmod(int((sizes * means).sum(axis=0).argmin()), BINS - 1)
        step = RATE * float(means[1, at, edge] - means[0, at, edge])
        self.stumps.append((at, edge, step))
        is_above = self.bins[at] > edge
        self.logs += step * (is_above - is_above[self.rows].mean())
