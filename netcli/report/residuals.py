"""Collect the actual and predicted values of regression targets."""

import numpy as np

from netcli.backends import Arrays
from netcli.datasets import NumberTarget, Split
from netcli.evaluation.scoring import Scorer
from netcli.graph import Array
from netcli.report.data import Residuals

MAX_OUTPUTS = 20_000  # a large target, such as an image, gets fewer rows


def unstandardise(target: NumberTarget, values: Array) -> Array:
    """Convert standardised values to the target's original units, as a flat array."""
    return np.asarray(values.astype(np.float64).ravel() * target.std + target.mean)


def residuals(scorer: Scorer, weights: Arrays, sample: Split) -> list[Residuals]:
    results = []
    for each in scorer.scoring.objective.predictions:
        if (target := each.target).kind != "number":
            continue
        rows = sample.only(sample.positions[: max(1, MAX_OUTPUTS // np.prod(target.shape))])
        pairs = [
            (
                unstandardise(target, targets[target.name]),
                unstandardise(target, outputs[each.output]),
            )
            for outputs, targets in scorer.batches(weights, rows)
        ]
        actual, predicted = np.hstack(pairs)
        results.append(Residuals(target.name, actual, predicted, len(rows)))
    return results
