"""Scores over the folds of a cross-validation."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from netcli.evaluation.monitor import Metrics
from netcli.evaluation.scoring import Score


def mean_of(scores: Sequence[Score]) -> Score:
    return dataclasses.replace(
        scores[0],
        metrics=_combined([score.metrics for score in scores], np.mean),
        baseline=_combined([score.baseline for score in scores], np.mean),
    )


def spread_of(scores: Sequence[Score]) -> Metrics:
    """Each metric's sample standard deviation."""
    return _combined([score.metrics for score in scores], lambda values: np.std(values, ddof=1))


def _combined(folds: Sequence[Metrics], combine: Callable[[list[float]], Any]) -> Metrics:
    combined: Metrics = {}
    for name, first in folds[0].items():
        values = [fold[name] for fold in folds]
        if isinstance(first, dict):
            combined[name] = _combined(values, combine)
        elif isinstance(first, float):
            combined[name] = float(combine(values))
    return combined
