"""Scoring a model and its baseline on a split."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from netcli.backends import Arrays, Executable
from netcli.backends.reference.backend import Interpreter
from netcli.data import Split
from netcli.encoders import CategoricalTarget
from netcli.errors import listed
from netcli.evaluation.monitor import Metrics, metric_names
from netcli.graph import Array, Node, Program, float_default, variable
from netcli.metrics import MetricTotals
from netcli.metrics.classification import Decisions
from netcli.model import Model, Prediction, ScoringProgram
from netcli.model.batch import batch_arrays
from netcli.model.index_errors import run_checked

MAX_CONFUSION_CLASSES = 1000  # unless `confusion_matrix` is asked for
BASELINE_BLOCK = 2**20  # outputs at a time


@dataclass(frozen=True)
class Breakdown:
    """One target's scores by class."""

    target: CategoricalTarget
    by_class: dict[str, dict[str, float]]
    confusion_matrix: list[Any]  # empty where there are too many classes


@dataclass(frozen=True)
class Score:
    rows: int
    metrics: Metrics
    baseline: Metrics
    guess: str  # what the baseline predicts
    breakdowns: list[Breakdown]


@dataclass(frozen=True)
class Scorer:
    model: Model
    scoring: ScoringProgram
    executable: Executable
    threshold: float | None = None

    def score(self, weights: Arrays, split: Split) -> Score:
        targets = [each.target for each in self.scoring.objective.predictions]
        totals = self._new_totals(with_confusions=True)
        metrics = self._measure(weights, split, totals)
        breakdowns = [
            Breakdown(
                x,
                own_totals.statistic(Decisions).by_class(),
                own_totals.result().get("confusion_matrix", []),
            )
            for x, own_totals in zip(targets, totals, strict=True)
            if isinstance(x, CategoricalTarget)
        ]
        guesses = dict.fromkeys(target.baseline for target in targets)
        guess = f"the training rows' {listed(guesses)}" if guesses else ""
        guess = "the last known value" if split.latest else guess
        return Score(len(split), metrics, self.baseline(split), guess, breakdowns)

    def measure(self, weights: Arrays, split: Split) -> Metrics:
        return self._measure(weights, split, self._new_totals())

    def _measure(self, weights: Arrays, split: Split, totals: list[MetricTotals]) -> Metrics:
        objective, own = self.scoring.objective, self.scoring.target_losses
        losses = defaultdict[Node, list[Array]](list)
        for found, targets in self.batches(weights, split):
            for node in dict.fromkeys([*objective.losses, *own]):
                losses[node].append(found[node])
            for each, own_totals in zip(objective.predictions, totals, strict=True):
                own_totals.add(found[each.output], each.expected(targets[each.target.name]))
        means = {
            x: float(np.concatenate(rows).mean(dtype=np.float64)) for x, rows in losses.items()
        }
        phases = [means[node] for node in objective.losses]
        return self._as_metrics(phases, [means[node] for node in own], totals)

    def baseline(self, split: Split) -> Metrics:
        """Score the baseline. Under a formula loss, its loss is NaN."""
        objective, totals = self.scoring.objective, self._new_totals()
        pairs = list(zip(objective.predictions, totals, strict=True))
        own = [_baseline_loss(each, split, own_totals) for each, own_totals in pairs]
        total = sum(each.weight * loss for (each, _), loss in zip(pairs, own, strict=True))
        phases = [total] if objective.is_named else [math.nan] * len(objective.losses)
        return self._as_metrics(phases, own, totals)

    def batches(
        self, weights: Arrays, split: Split
    ) -> Iterator[tuple[dict[Node, Array], dict[str, Array]]]:
        """Yield each batch's outputs and targets, without the rows that pad the last.

        Ranks take whole batches in turn, and each then scores them all.
        """
        size, ranks = self.scoring.batch_size, self.model.ranks
        for first in range(0, len(split), size * ranks.count):
            starts = range(first, len(split), size)[: ranks.count]
            own = ranks.index < len(starts) and self._outputs(weights, split, starts[ranks.index])
            ranks.check_interrupts()
            for start, results in zip(starts, ranks.all_gather(own or []), strict=False):
                rows = split.positions[start : start + size]
                found = zip(self.scoring.outputs, results, strict=True)
                targets = {name: field.at(rows) for name, field in split.targets.items()}
                yield {x: values[: len(rows)] for x, values in found}, targets

    def _outputs(self, weights: Arrays, split: Split, start: int) -> list[Array]:
        size, seed = self.scoring.batch_size, self.model.config.spec.seed
        arrays = {**weights, **batch_arrays(split, start, size, seed)}
        reuse_setup = start >= size * self.model.ranks.count
        return run_checked(self.executable, self.scoring.program, arrays, reuse_setup)

    def _new_totals(self, with_confusions: bool = False) -> list[MetricTotals]:
        totals = []
        for target in (each.target for each in self.scoring.objective.predictions):
            names = metric_names(self.model.config.spec.train, target)
            if with_confusions and 0 < len(target.class_names) <= MAX_CONFUSION_CLASSES:
                names.append("confusion_matrix")
            totals.append(MetricTotals(target, names, self.threshold))
        return totals

    def _as_metrics(
        self, phases: list[float], own: list[float], totals: list[MetricTotals]
    ) -> Metrics:
        """Join the losses and the metrics. With several targets, the metrics nest by target."""
        metrics: dict[str, Any] = {"loss": sum(phases)}
        if len(phases) > 1:
            metrics |= {f"phase_{number}_loss": loss for number, loss in enumerate(phases, 1)}
        asked = {}
        for each, own_totals in zip(self.scoring.objective.predictions, totals, strict=True):
            found, names = (
                own_totals.result(),
                metric_names(self.model.config.spec.train, each.target),
            )
            asked[each.target.name] = {name: found[name] for name in names}
        if len(self.model.preprocessor.targets) == 1:
            return metrics | next(iter(asked.values()), {})
        for name, loss in zip(asked, own, strict=True):
            metrics[name] = {"loss": loss} | asked[name]
        return metrics


def _baseline_loss(prediction: Prediction, split: Split, own_totals: MetricTotals) -> float:
    """Return the baseline's mean loss, and add its outputs to `own_totals`."""
    target, shape, total = prediction.target, prediction.output.shape[1:], 0.0
    block = max(1, BASELINE_BLOCK // math.prod(shape))
    for rows in np.split(split.positions, range(block, len(split), block)):
        outputs = np.full((len(rows), *shape), target.baseline_outputs(shape[-1]))
        if target.name in split.latest:
            latest = split.latest[target.name].at(rows)
            outputs = target.naive_outputs(outputs, latest, prediction.loss)
        expected = prediction.expected(split.targets[target.name].at(rows))
        own_totals.add(outputs, expected)
        total += _row_losses(prediction, {"outputs": outputs, "expected": expected}).sum()
    return float(total / len(split))


def _row_losses(prediction: Prediction, arrays: Mapping[str, Array]) -> Array:
    outputs, expected = (variable(name, x.shape, x.dtype) for name, x in arrays.items())
    with float_default(np.float64):
        program = Program([prediction.row_losses(outputs, expected)]).stabilised()
    return Interpreter(program).run({n: np.ascontiguousarray(x) for n, x in arrays.items()})[0]
