"""Choosing the columns, and the pairs of columns, that are worth target encoding.

`outcomes` has a row for each outcome, such as a class, and a column for each row of the table.
"""

from collections.abc import Iterable, Mapping
from itertools import combinations
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

MIN_VALUES = 16  # with fewer, the model learns each value's effect by itself
MAX_COLUMNS = 64
MAX_PAIR_FEATURES = 72  # so 36 pairs for a number or two classes, and 8 for many classes
MAX_PAIRED_COLUMNS = 24
MAX_TESTED_PAIRS = 48
MAX_SCREENING_WORK = 2_000_000  # pairs times rows times outcomes
FALSE_PAIRS = 0.05  # that are expected in a table
MAX_TESTED_OUTCOMES = 3
MIN_CODE_SCORE, MIN_PAIR_SCORE = 2.5, 3.0  # in standard errors
MIN_PAIR_GAIN = 0.002  # of the variance that single columns leave
MIN_SMOOTHING, MAX_SMOOTHING = 1.0, 100.0
SMOOTHING = 5.0  # of the statistics that are only tested
MIN_VARIANCE = 1e-6  # of a statistic; less is rounding error
NEIGHBOURS = 2  # values on each side
_HASH_FACTOR = np.uint64(0x9E3779B97F4A7C15)


Pair = tuple[int, int]


class Candidate(NamedTuple):
    """A column's values, numbered from 0 in increasing order."""

    codes: np.ndarray
    size: int
    is_ordered: bool


def select(candidates: Mapping[int, Candidate], outcomes: np.ndarray) -> list[tuple[int, ...]]:
    """Return the chosen keys of `candidates`, alone and in pairs.

    `outcomes` may be for only their first rows, which must be independent of each other.
    """
    count, max_pairs = outcomes.shape[1], MAX_PAIR_FEATURES // (len(outcomes) + 1)
    candidates = {at: x._replace(codes=x.codes[:count]) for at, x in candidates.items()}
    outcomes = outcomes[:MAX_TESTED_OUTCOMES]
    outcomes = outcomes - outcomes.mean(axis=1, keepdims=True)
    labels = {
        at: each
        for at, each in candidates.items()
        if each.size > 1 and (not each.is_ordered or code_score(each, outcomes) >= MIN_CODE_SCORE)
    }
    strengths = {
        at: (_leave_one_out(x.codes, outcomes) * outcomes).sum() for at, x in labels.items()
    }
    ranked = sorted(labels, key=lambda at: -strengths[at])
    singles = [at for at in ranked if labels[at].size >= MIN_VALUES][:MAX_COLUMNS]
    paired = {at: labels[at] for at in ranked[:MAX_PAIRED_COLUMNS]}
    pairs = _select_pairs(paired, outcomes, max_pairs)
    return [*((at,) for at in sorted(singles)), *sorted(pairs)]


def code_score(column: Candidate, outcomes: np.ndarray) -> float:
    """Return the evidence, in standard errors, that values have effects that their neighbours lack.

    Two rows of one value are compared: one with the mean of the values below, and one with that of
    the values above. On average the product of the two differences is the variance of a code's
    effects. It is zero for noise or a step, and negative along a trend.
    """
    counts = np.bincount(column.codes)
    codes, counts = (np.cumsum(counts > 0) - 1).take(column.codes), counts[counts > 0]
    at = np.flatnonzero(counts[1:-1] > 1) + 1
    if len(at) < MIN_VALUES - 2:
        return 0.0
    low, high = np.maximum(at - NEIGHBOURS, 0), np.minimum(at + 1 + NEIGHBOURS, len(counts))
    running_counts, own, products = np.append(0, counts.cumsum()), counts[at], np.zeros(len(at))
    for outcome in outcomes:
        sums, squares = (np.bincount(codes, x) for x in (outcome, outcome**2))
        running, means = np.append(0, sums.cumsum()), sums[at] / own
        below, above = (
            (running[stop] - running[start]) / (running_counts[stop] - running_counts[start])
            for start, stop in ((low, at), (at + 1, high))
        )
        products += (means - below) * (means - above) - (squares[at] / own - means**2) / (own - 1)
    products *= (own - 1) / (own + 2 * SMOOTHING)
    return float(products.sum() / (np.sqrt(np.square(products).sum()) + 1e-9))


def estimate_smoothing(codes: np.ndarray, outcomes: np.ndarray) -> float:
    """Return the variance within cells over that of their true means, by one-way ANOVA.

    This is the empirical Bayes weight of the prior, in rows.
    """
    counts = np.bincount(codes)
    rows, cells = len(codes), np.count_nonzero(counts)
    if not 1 < cells < rows:
        return MAX_SMOOTHING
    centred = outcomes - outcomes.mean(axis=1, keepdims=True)
    between = sum((np.bincount(codes, x) ** 2 / np.maximum(counts, 1)).sum() for x in centred)
    within = (np.square(centred).sum() - between) / (rows - cells)
    spread = (between - (cells - 1) * within) / (rows - np.square(counts).sum() / rows)
    return float(
        np.clip(within / spread, MIN_SMOOTHING, MAX_SMOOTHING) if spread > 0 else MAX_SMOOTHING
    )


def _leave_one_out(codes: np.ndarray, outcomes: np.ndarray) -> np.ndarray:
    """Return the smoothed mean of each centred outcome over the other rows of each row's cell."""
    weights = 1 / (np.bincount(codes).take(codes) + (SMOOTHING - 1))
    return np.array([(np.bincount(codes, x).take(codes) - x) * weights for x in outcomes])


class _Evidence(NamedTuple):
    score: float  # in standard errors
    gain: float  # the fraction of the residual variance that is explained


class _Regression:
    """Forward least squares of each outcome on its own statistics, by Gram-Schmidt."""

    def __init__(self, outcomes: np.ndarray) -> None:
        self.residuals = outcomes - outcomes.mean(axis=1, keepdims=True)
        shape = len(outcomes), 1 + MAX_PAIRED_COLUMNS, outcomes.shape[1]
        self._basis = np.zeros(shape, np.float32)
        self._basis[:, 0], self._size = outcomes.shape[1] ** -0.5, 1

    def _new_part(self, statistic: np.ndarray) -> np.ndarray:
        """Return the part of a statistic that is orthogonal to those already added."""
        basis, statistic = self._basis[:, : self._size], statistic.astype(np.float32)
        loadings = np.einsum("okr,or->ok", basis, statistic)
        return np.asarray(statistic - np.einsum("okr,ok->or", basis, loadings))

    def evidence(self, statistic: np.ndarray) -> _Evidence:
        """Return how well a statistic would predict the residuals."""
        part = self._new_part(statistic)
        products, power = part * self.residuals, np.square(part).sum()
        if (covariance := products.sum()) <= 0 or power < MIN_VARIANCE * part.size:
            return _Evidence(0.0, 0.0)
        # Each row of a cell predicts the other, so every product counts twice.
        score = covariance / np.sqrt(2 * np.square(products).sum())
        gain = covariance**2 / (power * np.square(self.residuals).sum())
        return _Evidence(float(score), float(gain))

    def add(self, statistic: np.ndarray) -> None:
        part = self._new_part(statistic)
        norms = np.sqrt(np.square(part).sum(axis=1, keepdims=True))
        unit = part / np.maximum(norms, 1e-9)
        slopes = (unit * self.residuals).sum(axis=1, keepdims=True)
        # A mean that leaves a row out falls as that row's outcome rises, which predicts nothing.
        is_useful = (slopes > 0) & (norms**2 >= MIN_VARIANCE * part.shape[1])
        self._basis[:, self._size] = unit * is_useful
        self.residuals -= unit * slopes * is_useful
        self._size += 1


def _pair_statistic(first: Candidate, second: Candidate, outcomes: np.ndarray) -> np.ndarray:
    """Many pairs of values are hashed, since a few collisions do not matter to a test."""
    count = outcomes.shape[1]
    codes = first.codes[:count] * second.size + second.codes[:count]
    if first.size * second.size > 2 ** (bits := count.bit_length() + 3):
        codes = (codes.astype(np.uint64) * _HASH_FACTOR >> np.uint64(64 - bits)).astype(np.intp)
    return _leave_one_out(codes, outcomes)


def _score_pairs(
    pairs: Iterable[Pair], columns: Mapping[int, Candidate], outcomes: np.ndarray
) -> dict[Pair, _Evidence]:
    """Return how well each pair explains what the single columns leave, the best first."""
    singles = _Regression(outcomes)
    for each in columns.values():
        singles.add(_leave_one_out(each.codes[: outcomes.shape[1]], outcomes))
    found = {
        (a, b): singles.evidence(_pair_statistic(columns[a], columns[b], outcomes))
        for a, b in pairs
    }
    return dict(sorted(found.items(), key=lambda item: -item[1].score))


def _select_pairs(columns: Mapping[int, Candidate], outcomes: np.ndarray, limit: int) -> list[Pair]:
    """Screen many pairs on some rows, and test the best on all."""
    if not (pairs := list(combinations(sorted(columns), 2))):
        return []
    if len(pairs) > MAX_TESTED_PAIRS:
        some = outcomes[:, : MAX_SCREENING_WORK // (len(pairs) * len(outcomes))]
        screened = list(_score_pairs(pairs, columns, some))[:MAX_TESTED_PAIRS]
    else:
        screened = pairs
    # The more pairs are tried, the higher the best of them scores by chance.
    min_score = max(MIN_PAIR_SCORE, NormalDist().inv_cdf(1 - FALSE_PAIRS / len(pairs)))
    return [
        pair
        for pair, (score, gain) in _score_pairs(screened, columns, outcomes).items()
        if score >= min_score and gain >= MIN_PAIR_GAIN
    ][:limit]
