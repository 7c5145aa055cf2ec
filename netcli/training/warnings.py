"""Warnings about a finished run's scores."""

import math

from netcli.errors import listed
from netcli.evaluation.scoring import Score
from netcli.training.loop import Loop


def score_warnings(loop: Loop, scores: dict[str, Score]) -> list[str]:
    """Return a warning if a loss is not finite, or validation does not beat the baseline."""
    if bad := [name for name, score in scores.items() if not math.isfinite(score.metrics["loss"])]:
        return [f"the {listed(bad)} loss is not finite, so the model fails on some of those rows"]
    score = scores.get("validation")
    if not score or not score.metrics["loss"] >= score.baseline["loss"]:
        return []
    is_improving = loop.best is not None and loop.best.number == loop.epochs
    hint = "train for longer" if is_improving else "check the target and the learning rate"
    return [f"the validation loss is no better than the baseline's; {hint}"]
