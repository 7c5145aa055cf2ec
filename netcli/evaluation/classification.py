"""Running counts for a model that gives logits: of one class in a row, or of any set of labels."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from netcli.datasets.encoding import ClassTarget, LabelsTarget, Target
from netcli.errors import input_error
from netcli.graph import Array


def decide(target: ClassTarget | LabelsTarget, logits: Array, threshold: float | None) -> Array:
    """Each row's class index, or for labels whether each is present.

    A probability that reaches `threshold` is positive. More than two classes have no threshold.
    """
    if target.kind == "labels":
        return logits > 0 if threshold is None else _reaches(logits, threshold)
    logits = _for_every_class(logits)
    if threshold is None or len(target.classes) != 2:
        return np.asarray(logits.argmax(axis=-1))
    is_positive = _reaches(_log_odds(logits, target.positive), threshold)
    return np.where(is_positive, target.positive, 1 - target.positive)


def probabilities(target: ClassTarget | LabelsTarget, logits: Array) -> Array:
    """Of each class or label, along the last axis."""
    if target.kind == "labels":
        return np.asarray(np.exp(-np.logaddexp(0, -logits.astype(np.float64))))
    logits = _for_every_class(logits).astype(np.float64)
    return np.asarray(np.exp(logits - np.logaddexp.reduce(logits, -1, keepdims=True)))


def require_a_decision(threshold: float | None, targets: Sequence[Target]) -> None:
    has_one = any(
        x.kind == "labels" or (x.kind == "classes" and len(x.classes) == 2) for x in targets
    )
    if threshold is not None and not has_one:
        raise input_error(
            "--threshold moves a decision between two classes, and there is none here"
        )


class Outcomes:
    """For each class, the rows that have it, that were given it, and both."""

    def __init__(self, classes: tuple[str, ...]) -> None:
        self.classes = classes
        self.actual, self.predicted, self.hits = np.zeros((3, len(classes)), np.int64)
        self.rows = self.right_rows = 0
        self.scores: list[Array] = []  # kept for the ROC curve alone, like `truths`
        self.truths: list[Array] = []

    def rates(self) -> dict[str, Array]:
        """By class. With nothing to divide by, a rate is 0."""
        return {
            "precision": self.hits / np.maximum(self.predicted, 1),
            "recall": self.hits / np.maximum(self.actual, 1),
            "f1": 2 * self.hits / np.maximum(self.actual + self.predicted, 1),
        }

    def by_class(self) -> dict[str, dict[str, float]]:
        columns = self.rates() | {"rows": self.actual}
        return {
            name: {heading: column[index].item() for heading, column in columns.items()}
            for index, name in enumerate(self.classes)
        }

    def averaged(self, chosen: Array) -> dict[str, Any]:
        """The metrics that classes and labels share, as means over the `chosen` classes."""
        found = {name: float(rates[chosen].mean()) for name, rates in self.rates().items()}
        if self.scores:
            scores, truths = np.concatenate(self.scores), np.concatenate(self.truths)
            curved = np.flatnonzero(chosen & (self.actual > 0) & (self.actual < self.rows))
            areas = [_area_under_roc(scores[:, each], truths[:, each]) for each in curved]
            found["roc_auc"] = float(np.mean(areas)) if areas else math.nan
        return found | {"accuracy": self.right_rows / self.rows}


class ClassCounts(Outcomes):
    """`names` maps each metric that is wanted to its k, if it is a top-k accuracy."""

    def __init__(
        self, target: ClassTarget, names: Mapping[str, int | None], threshold: float | None
    ) -> None:
        super().__init__(target.classes)
        self.target, self.names, self.threshold = target, names, threshold
        self.tops = {name: k for name, k in names.items() if k}
        self.ranks = np.zeros(len(self.classes), np.int64)  # rows, by the true class's place
        self.cross_entropy = 0.0
        side = len(self.classes) if "confusion_matrix" in names else 0
        self.confusion = np.zeros((side, side), np.int64)

    def add(self, outputs: Array, expected: Array) -> None:
        logits = _for_every_class(outputs.reshape(-1, outputs.shape[-1]))
        shares = expected.reshape(logits.shape) if self.target.dense else None
        actual = expected.reshape(-1) if shares is None else shares.argmax(axis=1)
        predicted = decide(self.target, logits, self.threshold)
        right = actual[actual == predicted]
        self.rows += len(actual)
        self.right_rows += len(right)
        np.add.at(self.actual, actual, 1)
        np.add.at(self.predicted, predicted, 1)
        np.add.at(self.hits, right, 1)
        if self.confusion.size:
            np.add.at(self.confusion, (actual, predicted), 1)
        if self.tops:
            self.ranks += np.bincount(_ranks(logits, actual), minlength=len(self.ranks))
        if "perplexity" in self.names:
            self.cross_entropy += _cross_entropy(logits, actual, shares)
        if "roc_auc" in self.names:
            self.scores.append(_against_rest(logits))
            self.truths.append(actual[:, None] == np.arange(len(self.classes)))

    def metrics(self) -> dict[str, Any]:
        is_seen = self.actual + self.predicted > 0
        chosen = np.arange(2) == self.target.positive if len(self.classes) == 2 else is_seen
        return {
            **self.averaged(chosen),
            **{name: int(self.ranks[:k].sum()) / self.rows for name, k in self.tops.items()},
            "perplexity": float(np.exp(self.cross_entropy / self.rows)),
            "confusion_matrix": self.confusion.tolist(),
        }


class LabelCounts(Outcomes):
    def __init__(self, target: LabelsTarget, keeps_scores: bool, threshold: float | None) -> None:
        super().__init__(target.classes)
        self.target, self.keeps_scores, self.threshold = target, keeps_scores, threshold

    def add(self, outputs: Array, expected: Array) -> None:
        logits = outputs.reshape(-1, len(self.classes))
        actual = expected.reshape(logits.shape) > 0.5
        predicted = decide(self.target, logits, self.threshold)
        self.rows += len(actual)
        self.right_rows += int(np.all(actual == predicted, axis=1).sum())
        self.actual += actual.sum(axis=0)
        self.predicted += predicted.sum(axis=0)
        self.hits += (actual & predicted).sum(axis=0)
        if self.keeps_scores:
            self.scores.append(logits.copy())  # the caller may fill its buffer again
            self.truths.append(actual)

    def metrics(self) -> dict[str, Any]:
        false_alarms, misses = self.predicted - self.hits, self.actual - self.hits
        cells = [self.rows - self.actual - false_alarms, false_alarms, misses, self.hits]
        matrices = np.stack(cells, axis=1).reshape(-1, 2, 2).tolist()
        return self.averaged(np.ones(len(self.classes), bool)) | {"confusion_matrix": matrices}


def _for_every_class(logits: Array) -> Array:
    """A lone logit is class 1's, against a zero for class 0."""
    is_lone = logits.shape[-1] == 1
    return np.concatenate([np.zeros_like(logits), logits], axis=-1) if is_lone else logits


def _log_odds(pairs: Array, index: int) -> Array:
    return np.asarray(pairs[..., index].astype(np.float64) - pairs[..., 1 - index])


def _reaches(log_odds: Array, probability: float) -> Array:
    with np.errstate(divide="ignore"):
        return np.asarray(log_odds >= np.log(probability) - np.log(1 - probability))


def _log_softmax(logits: Array) -> Array:
    shifted = logits.astype(np.float64) - logits.max(axis=1, keepdims=True)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True)))


def _against_rest(logits: Array) -> Array:
    """Scores in the order of each class's probabilities, which themselves would round to ties."""
    if logits.shape[1] == 2:
        return np.stack([_log_odds(logits, 0), _log_odds(logits, 1)], axis=1)
    return _log_softmax(logits)


def _cross_entropy(logits: Array, actual: Array, shares: Array | None) -> float:
    """Summed over the rows."""
    logarithms = _log_softmax(logits)
    if shares is None:
        return -float(logarithms[np.arange(len(actual)), actual].sum())
    return -float(np.sum(shares * logarithms, where=shares > 0))


def _ranks(logits: Array, actual: Array) -> Array:
    """How many classes beat the true one. Ties go to the later class, as in scikit-learn."""
    own = np.take_along_axis(logits, actual[:, None], axis=1)
    is_later = np.arange(logits.shape[1]) > actual[:, None]
    # Counted from the bottom, so that NaN comes last.
    beaten = np.count_nonzero((logits < own) | ((logits == own) & ~is_later), axis=1)
    return np.asarray(logits.shape[1] - np.maximum(beaten, 1))


def _area_under_roc(scores: Array, is_positive: Array) -> float:
    """The chance that a positive row outscores a negative one, a tie counting half."""
    if np.isnan(scores).any():
        return math.nan
    positives, negatives = scores[is_positive], np.sort(scores[~is_positive])
    below, not_above = (np.searchsorted(negatives, positives, side) for side in ("left", "right"))
    return float(np.mean(below + not_above)) / (2 * len(negatives))
