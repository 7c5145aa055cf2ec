"""The simple rules that a model must beat. Each metric's baseline is that of the best rule."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from netcli.backends.reference.backend import Interpreter
from netcli.data import Split
from netcli.errors import listed
from netcli.evaluation.monitor import Metrics, is_higher_better
from netcli.graph import Array, Program, float_default, variable
from netcli.metrics import MetricTotals
from netcli.model import Prediction

BLOCK_OUTPUTS = 2**20  # at a time

Rule = Callable[[Array], Array]  # from the rows' positions to outputs like a model's


@dataclass(frozen=True)
class Baseline:
    """One target's baseline. `row_losses` and `guess` are those of the rule with the least loss."""

    metrics: Metrics
    row_losses: Array
    guess: str


def score_baseline(
    prediction: Prediction, split: Split, names: Sequence[str], threshold: float | None
) -> Baseline:
    target = prediction.target.with_decision_weights(None)  # balanced weights tie every class
    found = {
        guess: _score_rule(rule, prediction, split, MetricTotals(target, names, threshold))
        for guess, rule in _rules(prediction, split)
    }
    best = min(found, key=lambda guess: found[guess][1].mean())
    metrics, row_losses = found[best]
    exceptions: dict[str, list[str]] = {}
    for name in filter(lambda name: is_higher_better(name) is not None, names):
        sign = 1 if is_higher_better(name) else -1
        own = max([best, *found], key=lambda guess: sign * found[guess][0][name])
        if not math.isclose(value := found[own][0][name], metrics[name]) and not math.isnan(value):
            metrics = metrics | {name: value}
            exceptions.setdefault(own, []).append(name)
    others = "; ".join(f"for {listed(names)}, {guess}" for guess, names in exceptions.items())
    return Baseline(metrics, row_losses, best + f" ({others})" * bool(others))


def _rules(prediction: Prediction, split: Split) -> Iterator[tuple[str, Rule]]:
    target, shape = prediction.target, prediction.output.shape[1:]
    usual = target.baseline_outputs(shape[-1])

    def constant(outputs: Array) -> Rule:
        return lambda rows: np.full((len(rows), *shape), outputs)

    def repeating(guess: str) -> Rule:
        earlier = split.earlier[target.name, guess]
        return lambda rows: target.naive_outputs(
            constant(usual)(rows), earlier.at(rows), prediction.loss
        )

    yield from ((guess, repeating(guess)) for name, guess in split.earlier if name == target.name)
    for statistic, outputs in target.constant_baselines(shape[-1]).items():
        yield f"the training rows' {statistic}", constant(outputs)


def _score_rule(
    rule: Rule, prediction: Prediction, split: Split, totals: MetricTotals
) -> tuple[Metrics, Array]:
    block, losses = max(1, BLOCK_OUTPUTS // math.prod(prediction.output.shape[1:])), []
    for rows in np.split(split.positions, range(block, len(split), block)):
        expected = prediction.expected(split.targets[prediction.target.name].at(rows))
        totals.add(outputs := rule(rows), expected)
        losses.append(_row_losses(prediction, outputs, expected))
    return totals.result(), np.concatenate(losses)


def _row_losses(prediction: Prediction, outputs: Array, expected: Array) -> Array:
    arrays = {"outputs": np.ascontiguousarray(outputs), "expected": np.ascontiguousarray(expected)}
    with float_default(np.float64):
        given, wanted = (variable(name, x.shape, x.dtype) for name, x in arrays.items())
        program = Program([prediction.row_losses(given, wanted)]).stabilised()
    return Interpreter(program).run(arrays)[0]
