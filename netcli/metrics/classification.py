"""Metrics for classes and labels.

With two classes, precision, recall, F1, ROC AUC and average precision are the positive class's.
Otherwise they are means over the classes that occur, or over all labels.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from netcli.encoders import CategoricalTarget, ClassTarget
from netcli.encoders.targets.classes import all_logits, log_odds
from netcli.metrics.metric import Statistic, metric

CLASSES, DECISIONS = ("classification",), ("classification", "multilabel")
FRACTION = (0, 1)

_ACTUAL = [0, 0, 0, 1, 1]  # class 1 is the rarer, and so the positive one
_PREDICTED = [[0.9, 0.1], [0.4, 0.6], [0.3, 0.7], [0.2, 0.8], [0.55, 0.45]]


class Decisions(Statistic):
    """For each class, how many rows have it, were given it, and both."""

    target: CategoricalTarget

    def __init__(self, target: CategoricalTarget, threshold: float | None) -> None:
        super().__init__(target, threshold)
        self.actual, self.predicted, self.hits = np.zeros((3, len(target.classes)), np.int64)
        self.rows = self.right_rows = 0

    def add(self, outputs: np.ndarray, expected: np.ndarray) -> None:
        actual, predicted = self.decisions(outputs, expected)
        is_right = actual == predicted
        self.rows += len(actual)
        self.right_rows += int(is_right.reshape(len(actual), -1).all(axis=1).sum())
        self.actual += self._count(actual)
        self.predicted += self._count(predicted)
        self.hits += self._count(actual & predicted if actual.ndim > 1 else actual[is_right])

    def decisions(self, outputs: np.ndarray, expected: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return what is actual and what is predicted: class indices, or rows of booleans."""
        predicted = self.target.decide(outputs.reshape(-1, outputs.shape[-1]), self.threshold)
        return self.target.actual(expected).reshape(predicted.shape), predicted

    def _count(self, decided: np.ndarray) -> np.ndarray:
        if decided.ndim > 1:
            return np.asarray(decided.sum(axis=0))
        return np.bincount(decided, minlength=len(self.hits))

    @property
    def averaged(self) -> np.ndarray:
        """Whether each class counts in a mean."""
        if not isinstance(self.target, ClassTarget):
            return np.ones(len(self.hits), bool)
        if len(self.hits) == 2:
            return np.asarray(np.arange(2) == self.target.positive)
        return np.asarray(self.actual + self.predicted > 0)

    def rates(self) -> dict[str, np.ndarray]:
        """Return each class's rates. With nothing to divide by, a rate is 0."""
        rates = {
            "precision": self.hits / np.maximum(self.predicted, 1),
            "recall": self.hits / np.maximum(self.actual, 1),
            "f1": 2 * self.hits / np.maximum(self.actual + self.predicted, 1),
        }
        return rates | {"iou": self.overlaps()} if self.target.is_per_pixel else rates

    def overlaps(self) -> np.ndarray:
        """Return each class's intersection over union."""
        return np.asarray(self.hits / np.maximum(self.actual + self.predicted - self.hits, 1))

    def by_class(self) -> dict[str, dict[str, float]]:
        columns = self.rates() | {"rows": self.actual}
        return {
            name: {heading: column[index].item() for heading, column in columns.items()}
            for index, name in enumerate(self.target.classes)
        }


@metric(
    tasks=DECISIONS,
    higher_is_better=True,
    over=Decisions,
    samples=[(_ACTUAL, _PREDICTED, 0.4)],
    bounds=FRACTION,
    counts_rows=True,
)
def accuracy(counts: Decisions) -> float:
    """The fraction of rows that are wholly right."""
    return counts.right_rows / counts.rows


class Ranks(Statistic):
    """How many rows have their actual class in each place, from the likeliest."""

    target: ClassTarget
    counts = np.zeros((), np.int64)

    def add(self, outputs: np.ndarray, expected: np.ndarray) -> None:
        logits, actual = _logits(outputs), self.target.actual(expected).reshape(-1, 1)
        own = np.take_along_axis(logits, actual, axis=1)
        # Ties go to the later class, as in scikit-learn. Counting from the bottom puts NaN last.
        is_later = np.arange(count := logits.shape[1]) > actual
        beaten = np.count_nonzero((logits < own) | ((logits == own) & ~is_later), axis=1)
        self.counts = self.counts + np.bincount(count - np.maximum(beaten, 1), minlength=count)


@metric(
    tasks=CLASSES,
    higher_is_better=True,
    over=Ranks,
    samples=[([0, 1, 2], [[0.5, 0.3, 0.2]] * 3, 2 / 3)],
    bounds=FRACTION,
    counts_rows=True,
)
def top_k(ranks: Ranks, k: int) -> float:
    """The fraction of rows whose class is among the `k` likeliest."""
    return int(ranks.counts[:k].sum()) / int(ranks.counts.sum())


@metric(
    tasks=DECISIONS,
    higher_is_better=True,
    over=Decisions,
    samples=[(_ACTUAL, _PREDICTED, 1 / 3)],
    bounds=FRACTION,
)
def precision(counts: Decisions) -> float:
    """Of the rows that were given a class, the fraction that have it."""
    return float(counts.rates()["precision"][counts.averaged].mean())


@metric(
    tasks=DECISIONS,
    higher_is_better=True,
    over=Decisions,
    samples=[(_ACTUAL, _PREDICTED, 0.5)],
    bounds=FRACTION,
)
def recall(counts: Decisions) -> float:
    """Of the rows that have a class, the fraction that were given it."""
    return float(counts.rates()["recall"][counts.averaged].mean())


@metric(
    tasks=DECISIONS,
    higher_is_better=True,
    over=Decisions,
    samples=[(_ACTUAL, _PREDICTED, 0.4)],
    bounds=FRACTION,
)
def f1(counts: Decisions) -> float:
    """The harmonic mean of precision and recall."""
    return float(counts.rates()["f1"][counts.averaged].mean())


@metric(
    tasks=DECISIONS,
    higher_is_better=True,
    over=Decisions,
    samples=[(_ACTUAL, _PREDICTED, 0.25), ([0, 0, 1], [[0.8, 0.1, 0.1]] * 3, 1 / 3)],
    bounds=FRACTION,
)
def iou(counts: Decisions) -> float:
    """Intersection over union, as a mean over the classes that occur or are predicted."""
    occurs = counts.actual + counts.predicted > 0
    return float(counts.overlaps()[occurs].mean()) if occurs.any() else math.nan


class Scores(Decisions):
    """Also keeps every row's score for each class, and whether the row has that class."""

    def __init__(self, target: CategoricalTarget, threshold: float | None) -> None:
        super().__init__(target, threshold)
        self.scores: list[np.ndarray] = []
        self.truths: list[np.ndarray] = []

    def add(self, outputs: np.ndarray, expected: np.ndarray) -> None:
        super().add(outputs, expected)
        actual, _ = self.decisions(outputs, expected)
        if actual.ndim > 1:
            self.scores.append(outputs.reshape(actual.shape).copy())  # its buffer may be reused
            self.truths.append(actual)
            return
        # These rank rows as probabilities would, but do not round to ties.
        logits = _logits(outputs)
        is_pair = logits.shape[1] == 2
        pairs = [log_odds(logits, index) for index in range(2 * is_pair)]
        self.scores.append(np.stack(pairs, axis=1) if is_pair else _log_softmax(logits))
        self.truths.append(actual[:, None] == np.arange(logits.shape[1]))

    def mean_over_classes(self, measure: Callable[[np.ndarray, np.ndarray], float]) -> float:
        """`measure` takes the sorted scores of the rows with a class, and of those without it."""
        scores, truths, values = np.concatenate(self.scores), np.concatenate(self.truths), []
        for each in np.flatnonzero(self.averaged & (self.actual > 0) & (self.actual < self.rows)):
            if np.isnan(own := scores[:, each]).any():
                return math.nan
            values.append(measure(np.sort(own[truths[:, each]]), np.sort(own[~truths[:, each]])))
        return float(np.mean(values)) if values else math.nan


@metric(
    tasks=DECISIONS,
    higher_is_better=True,
    over=Scores,
    samples=[(_ACTUAL, _PREDICTED, 4 / 6)],
    bounds=FRACTION,
)
def roc_auc(kept: Scores) -> float:
    """The chance that a row with a class outscores one without it. A tie counts half."""

    def area(positives: np.ndarray, negatives: np.ndarray) -> float:
        below, not_above = (negatives.searchsorted(positives, side) for side in ("left", "right"))
        return float(np.mean(below + not_above) / (2 * len(negatives)))

    return kept.mean_over_classes(area)


@metric(
    tasks=DECISIONS,
    higher_is_better=True,
    over=Scores,
    samples=[(_ACTUAL, _PREDICTED, 0.75)],
    bounds=FRACTION,
)
def average_precision(kept: Scores) -> float:
    """The mean precision, with the threshold at the score of each row that has the class."""

    def mean_precision(positives: np.ndarray, negatives: np.ndarray) -> float:
        hits, misses = (len(x) - x.searchsorted(positives) for x in (positives, negatives))
        return float(np.mean(hits / (hits + misses)))

    return kept.mean_over_classes(mean_precision)


class Confusions(Decisions):
    """Also counts each pair of an actual and a predicted class."""

    pairs: np.ndarray | None = None  # for labels there is none

    def add(self, outputs: np.ndarray, expected: np.ndarray) -> None:
        super().add(outputs, expected)
        actual, predicted = self.decisions(outputs, expected)
        if actual.ndim == 1:
            if self.pairs is None:
                self.pairs = np.zeros((len(self.hits), len(self.hits)), np.int64)
            np.add.at(self.pairs, (actual, predicted), 1)


@metric(
    tasks=DECISIONS,
    higher_is_better=None,
    over=Confusions,
    samples=[(_ACTUAL, _PREDICTED, [[1, 2], [1, 1]])],
)
def confusion_matrix(counts: Confusions) -> list[Any]:
    """Counts, with a row for each actual class. Each label has a 2 by 2 matrix of its own."""
    if counts.pairs is not None:
        return list(counts.pairs.tolist())
    false_alarms, misses = counts.predicted - counts.hits, counts.actual - counts.hits
    cells = [counts.rows - counts.actual - false_alarms, false_alarms, misses, counts.hits]
    return list(np.stack(cells, axis=1).reshape(-1, 2, 2).tolist())


class CrossEntropy(Statistic):
    target: ClassTarget
    total, rows = 0.0, 0

    def add(self, outputs: np.ndarray, expected: np.ndarray) -> None:
        logarithms = _log_softmax(_logits(outputs))
        self.rows += len(logarithms)
        if self.target.dense:
            weights = expected.reshape(logarithms.shape)
            self.total -= float(np.sum(weights * logarithms, where=weights > 0))
        else:
            self.total -= float(np.take_along_axis(logarithms, expected.reshape(-1, 1), 1).sum())


@metric(
    tasks=CLASSES,
    higher_is_better=False,
    over=CrossEntropy,
    samples=[([0, 1], [[0.5, 0.5], [0.875, 0.125]], 4.0)],
    bounds=(0, math.inf),
)
def perplexity(entropy: CrossEntropy) -> float:
    """The exponential of the mean cross-entropy."""
    return float(np.exp(entropy.total / entropy.rows))


def _logits(outputs: np.ndarray) -> np.ndarray:
    return all_logits(outputs.reshape(-1, outputs.shape[-1]))


def _log_softmax(logits: np.ndarray) -> np.ndarray:
    shifted = logits.astype(np.float64) - logits.max(axis=1, keepdims=True)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True)))
