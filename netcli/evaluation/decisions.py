"""What `--costs` and `--interval` come to on rows whose targets are known."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from netcli.backends import Arrays
from netcli.checkpoints.checkpoint import Checkpoint
from netcli.data import Split
from netcli.data.memory import blocks
from netcli.encoders import CategoricalTarget, ClassTarget, Target
from netcli.encoders.inputs.base import MAX_SUMMARY
from netcli.errors import input_error
from netcli.evaluation.conformal import read_conformal
from netcli.evaluation.scoring import Scorer
from netcli.evaluation.summaries import samples_of
from netcli.graph import Array
from netcli.model import Model
from netcli.model.class_weights import class_weights

ByTarget = dict[str, dict[str, float]]


class Costs(NamedTuple):
    """What each kind of mistake costs, in any one unit."""

    false_positive: float
    false_negative: float

    @staticmethod
    def parse(given: object) -> "Costs":
        """Take two numbers, or a text such as `1,5`."""
        try:
            parts = given.split(",") if isinstance(given, str) else given
            costs = Costs(*map(float, parts))  # type: ignore[call-overload]
        except (TypeError, ValueError):
            costs = Costs(math.nan, math.nan)
        if not (min(costs) >= 0 and 0 < sum(costs) < math.inf):
            raise input_error(
                "--costs takes the cost of a false positive and of a false negative, from 0 up "
                f"and not both 0, such as 1,5; but it is {given!r}"
            )
        return costs


def choose_threshold(
    model: Model, predicted: Sequence[Target], threshold: float | None, costs: Costs | None
) -> float | None:
    """Return `threshold`, or the probability from which a positive answer costs the least."""
    targets = [each for each in predicted if each.has_threshold]
    if threshold is not None and costs:
        raise input_error("--costs chooses the threshold, so give only one of the two")
    if (threshold is not None or costs) and not targets:
        option = "--costs" if costs else "--threshold"
        raise input_error(f"{option} moves a decision between two classes, and there is none here")
    if not costs:
        return threshold
    false_positive, false_negative = costs
    if not model.is_calibrated and (by_target := class_weights(model.config, targets)):
        (target, *others), weights = targets, np.array(next(iter(by_target.values())))
        if others or not isinstance(target, ClassTarget):
            message = "--costs needs true probabilities, and `class_weight` has moved these"
            raise input_error(message, help="train with `train.calibrate: true`")
        false_positive *= weights[target.positive] / weights[1 - target.positive]
    return float(false_positive / (false_positive + false_negative))


def measure_costs(scorer: Scorer, weights: Arrays, split: Split, costs: Costs) -> ByTarget:
    """Return the mean cost of a row, beside that of always giving the cheaper answer."""
    assert scorer.threshold is not None
    totals: dict[str, Array] = defaultdict(lambda: np.zeros(1))
    for block in _blocks(split, scorer):
        for target, outputs, expected in scorer.predictions(weights, block):
            if isinstance(target, CategoricalTarget) and target.has_threshold:
                said, actual = target.decide(outputs, scorer.threshold), target.actual(expected)
                if isinstance(target, ClassTarget):
                    said, actual = (x[:, None] == target.positive for x in (said, actual))
                counts = np.sum([said & ~actual, ~said & actual, ~actual, actual], axis=1)
                totals[target.name] = totals[target.name] + counts * np.tile(costs, 2)[:, None]
    return {
        name: {
            "threshold": scorer.threshold,
            "cost": float(sums[:2].sum() / len(split)),
            "baseline": float(sums[2:].min(axis=0).sum() / len(split)),
        }
        for name, sums in totals.items()
    }


def measure_coverage(
    checkpoint: Checkpoint, scorer: Scorer, weights: Arrays, split: Split, level: float
) -> ByTarget:
    """Return how often the intervals or sets hold the truth, and their mean size."""
    bounds = {each.target.name: each for each in read_conformal(checkpoint, scorer.targets)}
    totals = {name: np.zeros(2) for name in bounds}
    for block in _blocks(split, scorer):
        for name, sample in samples_of(scorer, weights, block).items():
            totals[name] += [len(block) * x.mean() for x in bounds[name].measure(sample, level)]
    return {
        name: {
            "level": level,
            "coverage": covered / len(split),
            bounds[name].size: size / len(split),
        }
        for name, (covered, size) in totals.items()
    }


def _blocks(split: Split, scorer: Scorer) -> Iterator[Split]:
    width = MAX_SUMMARY + sum(x.output.shape[-1] for x in scorer.scoring.objective.predictions)
    return (split.only(split.positions[each]) for each in blocks(len(split), width))
