"""Cross-validation: one run for each fold, and their scores together."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from netcli.checkpoints.locks import locked_run_folder
from netcli.checkpoints.run_folder import RunFolder, fold_path
from netcli.errors import input_error
from netcli.evaluation.intervals import student_t
from netcli.evaluation.monitor import Metrics
from netcli.evaluation.scoring import Score
from netcli.spec import Config
from netcli.training.launch import AnyLoop

Scores = dict[str, Score]  # by split


@dataclass(frozen=True)
class CrossValidation:
    """Each split's mean score over the folds, and each metric's sample standard deviation."""

    means: Scores
    spreads: dict[str, Metrics]

    @staticmethod
    def of(folds: Sequence[Scores]) -> "CrossValidation":
        names = dict.fromkeys(name for fold in folds for name in fold)
        splits = {name: [fold[name] for fold in folds if name in fold] for name in names}
        return CrossValidation(
            {name: mean_score(scores) for name, scores in splits.items()},
            {name: metric_spreads(scores) for name, scores in splits.items()},
        )


def mean_score(scores: Sequence[Score]) -> Score:
    gains = np.array([score.baseline["loss"] - score.metrics["loss"] for score in scores])
    margin = (
        student_t(len(gains) - 1) * gains.std(ddof=1) / len(gains) ** 0.5 if len(gains) > 1 else 0
    )
    is_better = all(score.beats_baseline for score in scores) or bool(gains.mean() > margin)
    return replace(
        scores[0],
        intervals={},
        beats_baseline=None if scores[0].beats_baseline is None else is_better,
        metrics=_combine([score.metrics for score in scores], np.mean),
        baseline=_combine([score.baseline for score in scores], np.mean),
    )


def metric_spreads(scores: Sequence[Score]) -> Metrics:
    return _combine([score.metrics for score in scores], lambda values: np.std(values, ddof=1))


def fold_overrides(config: Config, folds: int) -> list[str]:
    """Return the `--set` that makes each fold. Raise if the config names validation rows."""
    if not isinstance(config.spec.data.validation, float | None):
        place = config.document.place("data", "validation")
        raise input_error("--folds chooses the validation rows", place, help="remove this")
    return [f"data.validation={{fold: {number}, of: {folds}}}" for number in range(1, folds + 1)]


def train_folds(
    configs: Sequence[Config],
    folder: RunFolder,
    resume: bool,
    train: Callable[[Config, RunFolder], AnyLoop],
) -> Iterator[AnyLoop]:
    """Call `train` for each fold's config, in a folder of its own, and yield the finished loops."""
    if not (resume and folder.ranks.run_and_broadcast(fold_path(folder.path, 1).is_dir)):
        folder.ranks.run_and_broadcast(folder.require_no_run)
    for number, config in enumerate(configs, 1):
        with locked_run_folder(fold_path(folder.path, number), ranks=folder.ranks) as own:
            loop = train(config, own)
        yield loop


def _combine(folds: Sequence[Metrics], combine: Callable[[list[float]], Any]) -> Metrics:
    combined: Metrics = {}
    for name, first in folds[0].items():
        values = [fold[name] for fold in folds]
        if isinstance(first, dict):
            combined[name] = _combine(values, combine)
        elif isinstance(first, float):
            known = [x for x in values if not math.isnan(x) or name.endswith("loss")]
            combined[name] = (
                float(combine(known)) if len(known) >= min(2, len(values)) else math.nan
            )
    return combined
