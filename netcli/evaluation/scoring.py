"""Scoring a model and its baseline on a split."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from netcli.backends import Arrays, Executable
from netcli.compiler.sharding import SHARD_START
from netcli.data import Split
from netcli.encoders import CategoricalTarget, ClassTarget, Target
from netcli.errors import listed
from netcli.evaluation.baselines import Baseline, score_baseline
from netcli.evaluation.intervals import Jackknife
from netcli.evaluation.monitor import Metrics, metric_names
from netcli.graph import Array, Node
from netcli.metrics import MetricTotals
from netcli.metrics.classification import Decisions
from netcli.model import Model, ScoringProgram
from netcli.model.batch import batch_arrays
from netcli.model.features import Featurizer
from netcli.model.index_errors import run_checked
from netcli.system.ranks import SINGLE_PROCESS

BLOCK_VALUES = 2**16  # of the outputs that metrics are given at once
MAX_CONFUSION_CLASSES = 1000  # unless `confusion_matrix` is asked for


@dataclass(frozen=True)
class Breakdown:
    """One target's scores by class."""

    target: CategoricalTarget
    by_class: dict[str, dict[str, float]]
    confusion_matrix: list[Any]  # empty where there are too many classes

    @property
    def rates(self) -> list[str]:
        """The names of each class's scores, besides its count."""
        return [name for name in next(iter(self.by_class.values())) if name != "rows"]

    @property
    def unit(self) -> str:
        """What a class's `rows` counts."""
        return "pixels" if self.target.is_per_pixel else "rows"


@dataclass(frozen=True)
class Score:
    rows: int
    metrics: Metrics
    baseline: Metrics
    guess: str  # what the baseline predicts
    breakdowns: list[Breakdown]
    intervals: dict[str, Any]  # like `metrics`, with the ends of a 95% interval for each number
    beats_baseline: bool | None  # by more than chance; None if there is no baseline

    def warnings(self, split: str) -> list[str]:
        """Say so if the model does not beat its baseline on these rows."""
        if self.beats_baseline is not False:
            return []
        margin = " by more than chance" * (self.metrics["loss"] < self.baseline["loss"])
        return [f"the model does not beat the baseline on the {split} rows{margin}"]


@dataclass(frozen=True)
class _Outcome:
    """One pass over a split."""

    row_losses: dict[Node, Array]
    totals: list[MetricTotals]  # this and the next are by prediction
    kept: list[tuple[Array, Array]]  # the outputs of some rows, and what was expected
    by_block: list[dict[int, MetricTotals]]  # in place of those, if they would be too large


@dataclass(frozen=True)
class Scorer:
    model: Model
    scoring: ScoringProgram
    executable: Executable
    threshold: float | None = None
    featurizer: Featurizer | None = None

    @property
    def targets(self) -> list[Target]:
        """Those that the model predicts."""
        return [each.target for each in self.scoring.objective.predictions]

    @np.errstate(all="ignore")  # a model that has diverged is scored too
    def score(self, weights: Arrays, split: Split) -> Score:
        predictions = self.scoring.objective.predictions
        width = sum(math.prod(each.output.shape[1:]) for each in predictions)
        jackknife = Jackknife.of(split, max(width, 1))
        totals = [self._new_totals(each.target, with_confusions=True) for each in predictions]
        outcome = self._run(weights, split, totals, jackknife)
        metrics, intervals = self._metrics(outcome), self._intervals(outcome, jackknife)
        baselines = [
            score_baseline(each, split, self._names(each.target), self.threshold)
            for each in predictions
        ]
        baseline, gains = self._baseline(baselines, outcome)
        beats_baseline = None
        if gains is not None:
            is_gain = bool(gains.mean() > jackknife.mean_margin(gains))
            beats_baseline = is_gain or _is_clearly_better(intervals, totals)
        breakdowns = [
            Breakdown(
                x.target,
                own.statistic(Decisions).by_class(),
                own.result().get("confusion_matrix", []),
            )
            for x, own in zip(predictions, totals, strict=True)
            if isinstance(x.target, CategoricalTarget)
        ]
        guess = listed(dict.fromkeys(each.guess for each in baselines))
        return Score(len(split), metrics, baseline, guess, breakdowns, intervals, beats_baseline)

    def measure(self, weights: Arrays, split: Split) -> Metrics:
        totals = [self._new_totals(each.target) for each in self.scoring.objective.predictions]
        return self._metrics(self._run(weights, split, totals))

    def _run(
        self,
        weights: Arrays,
        split: Split,
        totals: list[MetricTotals],
        jackknife: Jackknife | None = None,
    ) -> _Outcome:
        objective, start = self.scoring.objective, 0
        losses: dict[Node, list[Array]] = {
            x: [] for x in (*objective.losses, *self.scoring.target_losses)
        }
        pairs: list[list[tuple[Array, Array]]] = [[] for _ in totals]
        by_block: list[dict[int, MetricTotals]] = [
            defaultdict(partial(self._new_totals, each.target)) for each in objective.predictions
        ]
        for found, targets in self._blocks(weights, split):
            for node, rows in losses.items():
                rows.append(found[node])
            end = start + len(found[objective.losses[0]])
            for at, each in enumerate(objective.predictions):
                outputs, expected = found[each.output], each.expected(targets[each.target.name])
                totals[at].add(outputs, expected)
                if jackknife and len(kept := jackknife.kept):
                    own = kept[slice(*kept.searchsorted([start, end]))] - start
                    pairs[at].append((outputs[own], expected[own]))
                elif jackknife:
                    for row, block in enumerate(jackknife.blocks[start:end]):
                        by_block[at][block].add(outputs[row : row + 1], expected[row : row + 1])
            start = end
        row_losses = {node: np.concatenate(rows, dtype=np.float64) for node, rows in losses.items()}
        joined = [
            (np.concatenate([x for x, _ in own]), np.concatenate([y for _, y in own]))
            for own in pairs
            if own
        ]
        return _Outcome(row_losses, totals, joined, by_block)

    def _metrics(self, outcome: _Outcome) -> Metrics:
        phases = [float(outcome.row_losses[x].mean()) for x in self.scoring.objective.losses]
        own = [float(outcome.row_losses[x].mean()) for x in self.scoring.target_losses]
        return self._nested(sum(phases), phases, own, [each.result() for each in outcome.totals])

    def _intervals(self, outcome: _Outcome, jackknife: Jackknife) -> dict[str, Any]:
        objective, by_target = self.scoring.objective, []
        for at, each in enumerate(objective.predictions):
            metrics, new_totals = (
                outcome.totals[at].result(),
                partial(self._new_totals, each.target),
            )
            if outcome.kept:
                found = jackknife.intervals(metrics, new_totals, each.target, *outcome.kept[at])
            else:
                found = jackknife.block_intervals(metrics, [*outcome.by_block[at].values()])
            by_target.append(found)
        phases = [outcome.row_losses[x] for x in objective.losses]
        own = [jackknife.loss_interval(outcome.row_losses[x]) for x in self.scoring.target_losses]
        total = jackknife.loss_interval(np.sum(phases, axis=0))
        return self._nested(total, list(map(jackknife.loss_interval, phases)), own, by_target)

    def _baseline(
        self, baselines: list[Baseline], outcome: _Outcome
    ) -> tuple[Metrics, Array | None]:
        """Return the baseline's metrics, and each row's gain in loss on it. A formula has none."""
        objective, gains = self.scoring.objective, None
        phases = [math.nan] * len(objective.losses)
        if objective.is_named:
            pairs = zip(objective.predictions, baselines, strict=True)
            losses = np.sum([each.weight * own.row_losses for each, own in pairs], axis=0)
            phases, gains = [float(losses.mean())], losses - outcome.row_losses[objective.losses[0]]
        own = [float(each.row_losses.mean()) for each in baselines]
        return self._nested(sum(phases), phases, own, [x.metrics for x in baselines]), gains

    def batches(
        self, weights: Arrays, split: Split
    ) -> Iterator[tuple[dict[Node, Array], dict[str, Array]]]:
        """Yield each batch's outputs and targets, without the rows that pad the last.

        Ranks take whole batches in turn, unless they share the weights. Each then scores them all.
        """
        size, ranks = self.scoring.batch_size, self.model.ranks
        turns = SINGLE_PROCESS if self.scoring.is_partitioned else ranks
        split, seed = self.with_features(weights, split), self.model.config.spec.seed
        shard = {SHARD_START.attributes["name"]: np.array(ranks.shard_range(size).start, np.int64)}
        for first in range(0, len(split), size * turns.count):
            starts = range(first, len(split), size)[: turns.count]
            # A rank with no batch fetches one too, as it may hold the rows of the others'.
            batch = batch_arrays(split, first + size * turns.index, size, seed)
            arrays, own = {**weights, **shard, **batch}, []
            if turns.index < len(starts):
                own = run_checked(self.executable, self.scoring.program, arrays, first > 0)
            ranks.check_interrupts()
            for start, results in zip(starts, turns.all_gather(own), strict=False):
                rows = split.positions[start : start + size]
                found = zip(self.scoring.outputs, results, strict=not self.scoring.is_partitioned)
                targets = {name: field.at(rows) for name, field in split.targets.items()}
                yield {x: values[: len(rows)] for x, values in found}, targets

    def _blocks(
        self, weights: Arrays, split: Split
    ) -> Iterator[tuple[dict[Node, Array], dict[str, Array]]]:
        """Join small batches, since a metric takes as long over a few rows as over a thousand."""
        count = max(1, BLOCK_VALUES // sum(x.size for x in self.scoring.outputs))
        batches = self.batches(weights, split)
        while block := [*itertools.islice(batches, count)]:
            outputs, targets = zip(*block, strict=True)
            yield _concatenated(outputs), _concatenated(targets)

    def with_features(self, weights: Arrays, split: Split) -> Split:
        """Return the split with the outputs of any backbones, so that later passes reuse them."""
        return self.featurizer.add_features(weights, split) if self.featurizer else split

    def predictions(self, weights: Arrays, split: Split) -> list[tuple[Target, Array, Array]]:
        """Return each target, with the outputs for all the rows and what was expected."""
        batches = [*self.batches(weights, split)]
        return [
            (
                each.target,
                np.concatenate([found[each.output] for found, _ in batches]),
                np.concatenate([each.expected(own[each.target.name]) for _, own in batches]),
            )
            for each in self.scoring.objective.predictions
        ]

    def _names(self, target: Target) -> list[str]:
        return metric_names(self.model.config.spec.train, target)

    def _new_totals(self, target: Target, with_confusions: bool = False) -> MetricTotals:
        has_confusions = with_confusions and 0 < len(target.class_names) <= MAX_CONFUSION_CLASSES
        names = self._names(target) + ["confusion_matrix"] * has_confusions
        return MetricTotals(target, names, self.threshold)

    def _nested(
        self, total: Any, phases: Sequence[Any], own: Sequence[Any], by_target: Sequence[Metrics]
    ) -> Metrics:
        """Join the losses and the metrics. With several targets, the metrics nest by target."""

        def present(values: Metrics) -> Metrics:
            return {name: value for name, value in values.items() if value is not None}

        metrics = {"loss": total}
        if len(phases) > 1:
            metrics |= {f"phase_{number}_loss": loss for number, loss in enumerate(phases, 1)}
        asked = {
            each.target.name: {name: found.get(name) for name in self._names(each.target)}
            for each, found in zip(self.scoring.objective.predictions, by_target, strict=True)
        }
        if len(self.model.preprocessor.targets) == 1:
            return present(metrics | next(iter(asked.values()), {}))
        for name, loss in zip(asked, own, strict=True):
            metrics[name] = present({"loss": loss} | asked[name])
        return present(metrics)


def _concatenated(parts: Sequence[dict[Any, Array]]) -> dict[Any, Array]:
    first, *others = parts
    return {key: np.concatenate([x[key] for x in parts]) for key in first} if others else first


def _is_clearly_better(intervals: dict[str, Any], totals: Sequence[MetricTotals]) -> bool:
    """Whether the accuracy beats any one answer's. A few confident mistakes may spoil the loss."""
    if "accuracy" not in intervals or not isinstance(
        (counts := totals[0].statistic(Decisions)).target, ClassTarget
    ):
        return False
    low, high = intervals["accuracy"]  # as a second chance to win, it needs a wider margin
    return bool(low - (high - low) / 4 > counts.actual.max() / counts.rows)
