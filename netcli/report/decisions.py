"""How a classifier's mistakes depend on its threshold, and whether its probabilities hold."""

import numpy as np

from netcli.encoders import CategoricalTarget, ClassTarget, Target
from netcli.graph import Array
from netcli.report.data import Curve, Decisions, Reliability, Threshold

MAX_CURVES = 8  # for the commonest classes
MAX_BINS, BIN_ROWS = 10, 20
THRESHOLDS = 0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99


def decisions(target: Target, outputs: Array, expected: Array) -> Decisions | None:
    """With more than two classes, a threshold is on the probability of the predicted class."""
    if not (isinstance(target, CategoricalTarget) and target.can_calibrate):
        return None
    if not np.isfinite(outputs).all():
        return None
    odds, is_actual = target.log_odds(outputs), target.is_actual(expected)
    probabilities, counts = target.probabilities(outputs), is_actual.sum(axis=0)
    shown, positive = np.sort(np.argsort(-counts, kind="stable")[:MAX_CURVES]).tolist(), ""
    if isinstance(target, ClassTarget):
        index = target.explained_index(outputs)[:, None]
        probabilities, is_right = (
            np.take_along_axis(x, index, 1) for x in (probabilities, is_actual)
        )
        if target.has_threshold:
            shown, positive = [target.positive], target.classes[target.positive]
    else:
        is_right = is_actual
    curves = [
        _curve(target.classes[at], odds[:, at], is_actual[:, at])
        for at in shown
        if 0 < counts[at] < len(outputs)
    ]
    given, is_right = probabilities.ravel(), is_right.ravel()
    by_counts = {}  # of thresholds that decide alike, the nearest to a half
    for threshold in sorted(THRESHOLDS, key=lambda x: -abs(x - 0.5)):
        is_said = given >= threshold
        hits, alarms = (int(np.sum(is_said & x)) for x in (is_right, ~is_right))
        by_counts[hits, alarms] = Threshold(threshold, hits, alarms, int(is_right.sum()) - hits)
    rows = sorted(by_counts.values())
    return Decisions(target, positive, len(outputs), curves, _reliability(given, is_right), rows)


def _curve(name: str, scores: Array, is_actual: Array) -> Curve:
    order = np.argsort(-scores, kind="stable")
    ends = np.flatnonzero(np.append(np.diff(scores[order]) != 0, True))  # ties fall together
    hits = np.append(0, is_actual[order].cumsum()[ends])
    said = np.append(0, ends + 1)
    precision = hits[1:] / said[1:]
    alarms = said - hits
    return Curve(
        name,
        alarms / alarms[-1],
        hits / hits[-1],
        np.append(precision[0], precision),
        hits[-1] / said[-1],
    )


def _reliability(probabilities: Array, is_right: Array) -> list[Reliability]:
    """Cut the rows into bins of equal size, so that a rare class has as many as a common one."""
    bins = int(np.clip(len(probabilities) // BIN_ROWS, 1, MAX_BINS))
    edges = np.unique(np.quantile(probabilities, np.arange(1, bins) / bins, method="higher"))
    numbers = edges.searchsorted(probabilities, "right")
    return [
        Reliability(float(probabilities[own].mean()), float(is_right[own].mean()), int(own.sum()))
        for own in (numbers == number for number in np.unique(numbers))
    ]
