"""Scores of a model and of its baseline, in float64 and in the user's units."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from netcli.datasets.encoding import Target
from netcli.evaluation.classification import ClassCounts, LabelCounts, Outcomes
from netcli.evaluation.regression import ErrorSums
from netcli.graph import Array
from netcli.spec.train import TOP_K

_OF_DECISIONS = "accuracy", "precision", "recall", "f1", "roc_auc", "confusion_matrix"
METRICS = {  # by the kind of target
    "classes": (*_OF_DECISIONS, "top_k", "perplexity"),
    "labels": _OF_DECISIONS,
    "number": ("rmse", "mae", "r2"),
}
_HIGHER_IS_BETTER = frozenset({"accuracy", "precision", "recall", "f1", "roc_auc", "r2"})
_BLOCK = 2**18  # outputs scored at a time, so that their float64 copies stay small


def default_metrics(target: Target) -> tuple[str, ...]:
    if target.kind == "number":
        return METRICS["number"]
    if target.kind == "labels":
        return "accuracy", "f1"
    is_sequence = len(target.shape) == 1 and not target.dense
    return ("accuracy", "perplexity") if is_sequence else ("accuracy",)


def suits(name: str, target: Target) -> bool:
    return ("top_k" if _k_of(name) else name) in METRICS[target.kind]


def is_higher_better(name: str) -> bool:
    return name in _HIGHER_IS_BETTER or _k_of(name) is not None


def baseline_outputs(target: Target, width: int) -> Array:
    """The outputs that predict the training rows' frequencies, or their mean."""
    if target.kind == "number":
        return np.zeros(width)
    shares = np.array(target.frequencies)
    if target.kind == "classes" and width > 1:
        return np.asarray(np.log(shares))
    return np.asarray(np.log(shares / (1 - shares))[-width:])


class Tally:
    """The metrics called `names`, gathered batch by batch. Only `roc_auc` keeps the outputs.

    `threshold` is the probability from which a binary or multi-label decision is positive.
    """

    def __init__(
        self, target: Target, names: Sequence[str], threshold: float | None = None
    ) -> None:
        if unsuited := [name for name in names if not suits(name, target)]:
            raise ValueError(f"`{unsuited[0]}` is no metric for a target of kind `{target.kind}`")
        self.names = tuple(names)
        self._counts: ClassCounts | LabelCounts | ErrorSums
        if target.kind == "classes":
            self._counts = ClassCounts(target, {name: _k_of(name) for name in names}, threshold)
        elif target.kind == "labels":
            self._counts = LabelCounts(target, "roc_auc" in names, threshold)
        else:
            self._counts = ErrorSums(target)

    @np.errstate(all="ignore")  # a diverged model is scored too
    def add(self, outputs: Array, expected: Array) -> None:
        rows = max(1, _BLOCK // math.prod(outputs.shape[1:]))
        for start in range(0, len(outputs), rows):
            self._counts.add(outputs[start : start + rows], expected[start : start + rows])

    @np.errstate(all="ignore")
    def result(self) -> dict[str, Any]:
        """Floats, but for `confusion_matrix`: counts, with a row for each true class."""
        if not self._counts.rows:
            return dict.fromkeys(self.names, math.nan)
        found = self._counts.metrics()
        return {name: found[name] for name in self.names}

    def by_class(self) -> dict[str, dict[str, float]]:
        """Each class's `precision`, `recall`, `f1` and `rows`. Numbers have no classes."""
        return self._counts.by_class() if isinstance(self._counts, Outcomes) else {}


def _k_of(name: str) -> int | None:
    """The k of a top-k accuracy."""
    if match := TOP_K.fullmatch(name):
        return int(match[1])
    return 5 if name == "top_k" else None
