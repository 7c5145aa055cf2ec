"""Collect the actual and predicted values of regression targets."""

import numpy as np

from netcli.backends import Arrays
from netcli.data import Split
from netcli.encoders import NumberTarget
from netcli.evaluation.scoring import Scorer
from netcli.report.data import Residuals

MAX_OUTPUTS = 20_000  # a large target, such as an image, gets fewer rows


def residuals(scorer: Scorer, weights: Arrays, sample: Split) -> list[Residuals]:
    results = []
    for each in scorer.scoring.objective.predictions:
        if not isinstance(target := each.target, NumberTarget):
            continue
        rows = sample.only(sample.positions[: max(1, MAX_OUTPUTS // np.prod(target.shape))])
        pairs = [
            (
                target.inverse_transform(targets[target.name]).ravel(),
                target.inverse_transform(outputs[each.output]).ravel(),
            )
            for outputs, targets in scorer.batches(weights, rows)
        ]
        actual, predicted = np.hstack(pairs)
        results.append(Residuals(target.name, actual, predicted, len(rows)))
    return results
