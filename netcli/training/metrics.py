"""Scores of a model and of its baseline, in float64 and in the user's units."""

import math

import numpy as np

from netcli.datasets import ClassTarget, NumberTarget
from netcli.graph import Array

Metrics = dict[str, float]

HIGHER_IS_BETTER = frozenset({"accuracy", "r2"})


def metric_names(target: ClassTarget | NumberTarget) -> tuple[str, ...]:
    return (
        ("loss", "accuracy") if isinstance(target, ClassTarget) else ("loss", "rmse", "mae", "r2")
    )


def measure(
    target: ClassTarget | NumberTarget, outputs: Array, losses: Array, expected: Array
) -> Metrics:
    """R² is NaN where the targets do not vary."""
    loss = float(np.mean(losses, dtype=np.float64))
    if isinstance(target, ClassTarget):
        return {"loss": loss, "accuracy": float(np.mean(outputs.argmax(axis=1) == expected))}
    with np.errstate(all="ignore"):
        errors = outputs.astype(np.float64) - expected
        squared, variance = float(np.mean(errors**2)), float(np.var(expected, dtype=np.float64))
    return {
        "loss": loss,
        "rmse": math.sqrt(squared) * target.std,
        "mae": float(np.mean(np.abs(errors))) * target.std,
        "r2": 1 - squared / variance if variance else math.nan,
    }


def baseline(target: ClassTarget | NumberTarget, expected: Array) -> Metrics:
    """The scores of predicting the training rows' class frequencies, or their mean."""
    if isinstance(target, ClassTarget):
        logits = np.log(target.frequencies)
        return measure(target, logits[None], -logits[expected], expected)
    return measure(
        target, np.zeros(expected.shape), np.square(expected, dtype=np.float64), expected
    )
