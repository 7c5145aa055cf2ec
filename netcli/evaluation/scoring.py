"""Running a model over a split."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from netcli.backends import Arrays, Executable
from netcli.backends.reference.backend import Interpreter
from netcli.datasets import ClassTarget, LabelsTarget, Split
from netcli.errors import listed
from netcli.evaluation.metrics import Tally, baseline_outputs
from netcli.evaluation.monitor import Metrics, metric_names
from netcli.graph import Array, Node, Program, float_default, variable
from netcli.model import Model, Prediction, ScoringProgram
from netcli.model.batch import batch_arrays
from netcli.model.index_errors import run_checked

MAX_CONFUSED = 1000  # classes, in a confusion matrix that nobody asked for
BASELINE_BLOCK = 2**20  # outputs at a time


@dataclass(frozen=True)
class Breakdown:
    target: ClassTarget | LabelsTarget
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
        tallies = self._tallies(with_confusions=True)
        metrics = self._measured(weights, split, tallies)
        breakdowns = [
            Breakdown(x, tally.by_class(), tally.result().get("confusion_matrix", []))
            for x, tally in zip(targets, tallies, strict=True)
            if x.kind != "number"
        ]
        guesses = {"mean" if x.kind == "number" else "class frequencies": None for x in targets}
        guess = f"the training rows' {listed(guesses)}" if guesses else ""
        guess = "the last known value" if split.latest else guess
        return Score(len(split), metrics, self.baseline(split), guess, breakdowns)

    def measure(self, weights: Arrays, split: Split) -> Metrics:
        return self._measured(weights, split, self._tallies())

    def _measured(self, weights: Arrays, split: Split, tallies: list[Tally]) -> Metrics:
        objective, own = self.scoring.objective, self.scoring.target_losses
        losses = defaultdict[Node, list[Array]](list)
        for found, targets in self.batches(weights, split):
            for node in dict.fromkeys([*objective.losses, *own]):
                losses[node].append(found[node])
            for each, tally in zip(objective.predictions, tallies, strict=True):
                tally.add(found[each.output], each.expected(targets[each.target.name]))
        means = {
            x: float(np.concatenate(rows).mean(dtype=np.float64)) for x, rows in losses.items()
        }
        phases = [means[node] for node in objective.losses]
        return self._gathered(phases, [means[node] for node in own], tallies)

    def baseline(self, split: Split) -> Metrics:
        """Under a formula, it has no loss."""
        objective, tallies = self.scoring.objective, self._tallies()
        pairs = list(zip(objective.predictions, tallies, strict=True))
        own = [_baseline_loss(each, split, tally) for each, tally in pairs]
        total = sum(each.weight * loss for (each, _), loss in zip(pairs, own, strict=True))
        phases = [total] if objective.is_named else [math.nan] * len(objective.losses)
        return self._gathered(phases, own, tallies)

    def batches(
        self, weights: Arrays, split: Split
    ) -> Iterator[tuple[dict[Node, Array], dict[str, Array]]]:
        """The rows that fill out the last batch are dropped, so its size changes nothing.

        Ranks take whole batches in turn, and each then tallies them all.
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

    def _tallies(self, with_confusions: bool = False) -> list[Tally]:
        tallies = []
        for target in (each.target for each in self.scoring.objective.predictions):
            names = metric_names(self.model.config.spec.train, target)
            if with_confusions and target.kind != "number" and len(target.classes) <= MAX_CONFUSED:
                names.append("confusion_matrix")
            tallies.append(Tally(target, names, self.threshold))
        return tallies

    def _gathered(self, phases: list[float], own: list[float], tallies: list[Tally]) -> Metrics:
        """With several targets, metrics nest by target."""
        metrics: dict[str, Any] = {"loss": sum(phases)}
        if len(phases) > 1:
            metrics |= {f"phase_{number}_loss": loss for number, loss in enumerate(phases, 1)}
        asked = {}
        for each, tally in zip(self.scoring.objective.predictions, tallies, strict=True):
            found, names = tally.result(), metric_names(self.model.config.spec.train, each.target)
            asked[each.target.name] = {name: found[name] for name in names}
        if len(self.model.encoding.targets) == 1:
            return metrics | next(iter(asked.values()), {})
        for name, loss in zip(asked, own, strict=True):
            metrics[name] = {"loss": loss} | asked[name]
        return metrics


def _baseline_loss(prediction: Prediction, split: Split, tally: Tally) -> float:
    """Also adds the baseline's outputs to `tally`."""
    target, shape, total = prediction.target, prediction.output.shape[1:], 0.0
    block = max(1, BASELINE_BLOCK // math.prod(shape))
    for rows in np.split(split.positions, range(block, len(split), block)):
        outputs = np.full((len(rows), *shape), baseline_outputs(target, shape[-1]))
        if target.name in split.latest:
            outputs = _repeating(prediction, outputs, split.latest[target.name].at(rows))
        expected = prediction.expected(split.targets[target.name].at(rows))
        tally.add(outputs, expected)
        total += _row_losses(prediction, {"outputs": outputs, "expected": expected}).sum()
    return float(total / len(split))


def _repeating(prediction: Prediction, usual: Array, latest: Array) -> Array:
    """Outputs that predict the `latest` value: a class as just more likely than all the others."""
    if prediction.target.kind == "number":
        return np.full(usual.shape, latest, np.float64)
    if prediction.loss.is_binary:
        return np.full(usual.shape, 2.0 * latest.reshape(usual.shape) - 1)
    return np.asarray(np.log(np.exp(usual) + (latest[..., None] == np.arange(usual.shape[-1]))))


def _row_losses(prediction: Prediction, arrays: Mapping[str, Array]) -> Array:
    outputs, expected = (variable(name, x.shape, x.dtype) for name, x in arrays.items())
    with float_default(np.float64):
        program = Program([prediction.row_losses(outputs, expected)]).stabilised()
    return Interpreter(program).run({n: np.ascontiguousarray(x) for n, x in arrays.items()})[0]
