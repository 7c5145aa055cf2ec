"""Warnings about a finished run."""

import math

from netcli.errors import listed
from netcli.evaluation.scoring import Score
from netcli.training.launch import AnyLoop
from netcli.training.loop import Loop


def run_warnings(loop: AnyLoop, scores: dict[str, Score]) -> list[str]:
    members = {} if isinstance(loop, Loop) else loop.record.members
    diverged = [
        f"the member {name} diverged, so it {'may be weaker' if x.check else 'is left out'}; "
        "lower its `lr`"
        for name, x in members.items()
        if x.has_diverged
    ]
    return diverged + _score_warnings(loop, scores)


def _score_warnings(loop: AnyLoop, scores: dict[str, Score]) -> list[str]:
    """Return a warning if a loss is not finite, or the model does not beat the baseline."""
    if bad := [name for name, score in scores.items() if not math.isfinite(score.metrics["loss"])]:
        return [f"the {listed(bad)} loss is not finite, so the model fails on some of those rows"]
    name, score = next(reversed(scores.items()), ("", None))
    if not score:
        return []
    hint = "check the target, the inputs and the learning rate"
    if isinstance(loop, Loop) and loop.best is not None and loop.best.number == loop.epochs:
        hint = "train for longer"
    elif score.metrics["loss"] < score.baseline["loss"]:
        hint = "more rows would show whether it does"
    return [f"{warning}; {hint}" for warning in score.warnings(name)]
