"""Choosing the columns, and the pairs of columns, that are worth target encoding.

`outcomes` has a row for each outcome, such as a class, and a column for each row of the table.
"""

from collections.abc import Mapping
from itertools import combinations
from typing import NamedTuple

import numpy as np

MIN_VALUES = 16  # with fewer, the model learns each value's effect by itself
MAX_COLUMNS = 64
MAX_PAIRS = 20
MAX_PAIRED_COLUMNS = 24
MAX_PAIR_WORK = 3_000_000  # pairs times rows times outcomes, in the first screening
MAX_TESTED_OUTCOMES = 3
MIN_CODE_SCORE, MIN_PAIR_SCORE = 3.5, 4.0  # in standard errors
MIN_PAIR_GAIN = 0.002  # of the variance that single columns leave
MIN_SMOOTHING, MAX_SMOOTHING = 1.0, 100.0
PAIR_SMOOTHING = 10.0
NEIGHBOURS = 2  # values on each side
HASH_BITS = 17
_HASH_FACTOR = np.uint64(0x9E3779B97F4A7C15)


class Candidate(NamedTuple):
    """A column's values, numbered from 0 in increasing order."""

    codes: np.ndarray
    size: int
    is_ordered: bool


def select(candidates: Mapping[int, Candidate], outcomes: np.ndarray) -> list[tuple[int, ...]]:
    """Return the chosen keys of `candidates`, alone and in pairs. The rows must be independent."""
    outcomes = outcomes[:MAX_TESTED_OUTCOMES]
    outcomes = outcomes - outcomes.mean(axis=1, keepdims=True)
    labels = {
        at: each
        for at, each in candidates.items()
        if each.size > 1 and (not each.is_ordered or code_score(each, outcomes) >= MIN_CODE_SCORE)
    }
    ranked = sorted(labels, key=lambda at: -_association(labels[at].codes, outcomes).gain)
    singles = [at for at in ranked if labels[at].size >= MIN_VALUES][:MAX_COLUMNS]
    paired = {at: labels[at] for at in ranked[:MAX_PAIRED_COLUMNS]}
    return [*((at,) for at in sorted(singles)), *sorted(_select_pairs(paired, outcomes))]


def code_score(column: Candidate, outcomes: np.ndarray) -> float:
    """Return the evidence, in standard errors, that values have effects that their neighbours lack.

    Two rows of one value are compared: one with the mean of the values below, and one with that of
    the values above. On average the product of the two differences is the variance of a code's
    effects. It is zero for noise or a step, and negative along a trend.
    """
    counts = np.bincount(column.codes, minlength=column.size)
    at = np.flatnonzero(counts[1:-1] > 1) + 1
    if len(at) < MIN_VALUES - 2:
        return 0.0
    low, high = np.maximum(at - NEIGHBOURS, 0), np.minimum(at + 1 + NEIGHBOURS, column.size)
    running_counts, own, products = np.append(0, counts.cumsum()), counts[at], np.zeros(len(at))
    for outcome in outcomes:
        sums, squares = (np.bincount(column.codes, x, column.size) for x in (outcome, outcome**2))
        running, means = np.append(0, sums.cumsum()), sums[at] / own
        below, above = (
            (running[stop] - running[start]) / (running_counts[stop] - running_counts[start])
            for start, stop in ((low, at), (at + 1, high))
        )
        products += (means - below) * (means - above) - (squares[at] / own - means**2) / (own - 1)
    products *= (own - 1) / (own + PAIR_SMOOTHING)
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


class _Association(NamedTuple):
    score: float  # in standard errors
    gain: float  # the fraction of the variance that is explained


def _association(codes: np.ndarray, residuals: np.ndarray) -> _Association:
    """Measure how well the other rows of its cell predict each row's residual."""
    others = np.bincount(codes).take(codes) - 1
    weights = 1 / (others + PAIR_SMOOTHING)
    covariance = variance = power = total = 0.0
    for residual in residuals:
        squares = residual * residual
        predicted = (np.bincount(codes, residual).take(codes) - residual) * weights
        other_squares = np.bincount(codes, squares).take(codes) - squares
        covariance += (predicted * residual).sum()
        variance += 2 * (squares * other_squares * weights * weights).sum()
        power += (predicted * predicted).sum()
        total += squares.sum()
    if min(covariance, variance, power) <= 1e-12:
        return _Association(0.0, 0.0)
    return _Association(covariance / np.sqrt(variance), covariance**2 / (power * total))


def _cell_means(codes: np.ndarray, residuals: np.ndarray, smoothing: float) -> np.ndarray:
    counts = np.bincount(codes) + smoothing
    return np.array([(np.bincount(codes, x) / counts).take(codes) for x in residuals])


def _additive_residuals(columns: Mapping[int, Candidate], outcomes: np.ndarray) -> np.ndarray:
    """Return what an additive model of the columns leaves, after two rounds of backfitting."""
    residuals, effects = outcomes.copy(), dict[int, np.ndarray]()
    for at in [*columns] * 2:
        residuals += effects.get(at, 0)
        codes = columns[at].codes
        effects[at] = _cell_means(codes, residuals, estimate_smoothing(codes, residuals))
        residuals -= effects[at]
    return residuals


def _pair_codes(first: Candidate, second: Candidate, rows: slice) -> np.ndarray:
    """Number the pairs of values. Many are hashed, since a few collisions do not matter here."""
    codes = first.codes[rows] * second.size + second.codes[rows]
    bits = min(HASH_BITS, len(codes).bit_length() + 3)
    if first.size * second.size <= 2**bits:
        return np.asarray(codes)
    return np.asarray(codes.astype(np.uint64) * _HASH_FACTOR >> np.uint64(64 - bits), np.intp)


def _select_pairs(columns: Mapping[int, Candidate], outcomes: np.ndarray) -> list[tuple[int, ...]]:
    """Rank all pairs on some rows, then take each that explains what the earlier ones leave."""
    if not (pairs := list(combinations(sorted(columns), 2))):
        return []
    residuals = _additive_residuals(columns, outcomes)
    some = slice(MAX_PAIR_WORK // (len(pairs) * len(outcomes)))
    scores = {
        (a, b): _association(_pair_codes(columns[a], columns[b], some), residuals[:, some]).score
        for a, b in pairs
    }
    chosen: list[tuple[int, ...]] = []
    for a, b in sorted(pairs, key=lambda pair: -scores[pair])[: 2 * MAX_PAIRS]:
        if not scores[a, b] or len(chosen) == MAX_PAIRS:
            break
        codes = _pair_codes(columns[a], columns[b], slice(None))
        score, gain = _association(codes, residuals)
        if score >= MIN_PAIR_SCORE and gain >= MIN_PAIR_GAIN:
            chosen.append((a, b))
            residuals -= _cell_means(codes, residuals, estimate_smoothing(codes, residuals))
    return chosen
