"""The declaration of a metric, and the running totals from which metrics are computed."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from netcli.encoders import TARGETS, Target
from netcli.errors import listed

METRICS: dict[str, "Metric"] = {}
BLOCK_OUTPUTS = 2**18  # scored at a time, so that their float64 copies stay small

Function = TypeVar("Function", bound=Callable[..., Any])


StatisticClass = TypeVar("StatisticClass", bound="Statistic")


class Statistic:
    """What some metrics need to know of the rows, gathered one batch at a time."""

    def __init__(self, target: Any, threshold: float | None) -> None:
        self.target, self.threshold = target, threshold

    def add(self, outputs: np.ndarray, expected: np.ndarray) -> None:
        raise NotImplementedError

    def arguments(self) -> tuple[Any, ...]:
        """Return what a metric's function is called with."""
        return (self,)


class AllRows(Statistic):
    """Keeps every row, and gives a metric the pair that `Target.for_metrics` makes of them."""

    def __init__(self, target: Target, threshold: float | None) -> None:
        super().__init__(target, threshold)
        self._batches: list[tuple[np.ndarray, np.ndarray]] = []

    def add(self, outputs: np.ndarray, expected: np.ndarray) -> None:
        self._batches.append(self.target.for_metrics(outputs, expected))

    def arguments(self) -> tuple[Any, ...]:
        return tuple(map(np.concatenate, zip(*self._batches, strict=True)))


class MetricSample(NamedTuple):
    """A worked case of the metric's first task. For classes, `predicted` is probabilities."""

    actual: Sequence[Any]
    predicted: Sequence[Any]
    value: Any


@dataclass(frozen=True)
class Metric:
    name: str
    function: Callable[..., Any]
    tasks: tuple[str, ...]
    higher_is_better: bool | None  # None if it is not one number, and so cannot be monitored
    statistic: type[Statistic]
    samples: tuple[MetricSample, ...]
    bounds: tuple[float, float]  # which its confidence interval stays within
    counts_rows: bool  # whether it is the fraction of rows that have some property

    @property
    def takes_k(self) -> bool:
        """Whether configs write a number in place of the `k` that ends its name."""
        return self.name.endswith("_k")


def metric(
    *,
    tasks: Sequence[str],
    higher_is_better: bool | None,
    samples: Sequence[tuple[Sequence[Any], Sequence[Any], Any]],
    over: type[Statistic] = AllRows,
    bounds: tuple[float, float] = (-math.inf, math.inf),
    counts_rows: bool = False,
) -> Callable[[Function], Function]:
    """Register a function as the metric of its name. By default it takes `(actual, predicted)`.

    `samples` holds `(actual, predicted, value)` for the generic tests.
    """
    known = [each.task for each in TARGETS.values()]
    if not tasks or not set(tasks) <= set(known):
        raise ValueError(f"`tasks` must list some of {listed(known)}")

    def register(function: Function) -> Function:
        name, cases = function.__name__, tuple(MetricSample(*each) for each in samples)
        METRICS[name] = Metric(
            name, function, tuple(tasks), higher_is_better, over, cases, bounds, counts_rows
        )
        return function

    return register


def find_metric(name: str) -> Metric | None:
    """Return the metric of this name. `top_5` is `top_k` with `k=5`."""
    if (numbered := re.fullmatch(r"(.+_)([1-9][0-9]{0,8})", name)) and name not in METRICS:
        found = METRICS.get(f"{numbered[1]}k")
        return found and replace(
            found, name=name, function=partial(found.function, k=int(numbered[2]))
        )
    found = METRICS.get(name)
    return None if found is None or found.takes_k else found


class MetricTotals:
    """Computes the metrics called `names`, from batches of one target's outputs.

    `threshold` is the probability from which a binary or multilabel decision is positive.
    """

    def __init__(
        self, target: Target, names: Sequence[str], threshold: float | None = None
    ) -> None:
        self._metrics = []
        for name in names:
            if (found := find_metric(name)) is None or not target.has_task(found.tasks):
                raise ValueError(f"`{name}` is no metric for {target.task}")
            self._metrics.append(found)
        kinds = dict.fromkeys(each.statistic for each in self._metrics)
        self._statistics = {kind: kind(target, threshold) for kind in kinds}
        self._target = target
        self.rows = 0  # those scored so far, which for a text are tokens

    def statistic(self, kind: type[StatisticClass]) -> StatisticClass:
        """Return a statistic that one of the metrics is computed from."""
        return next(each for each in self._statistics.values() if isinstance(each, kind))

    @np.errstate(all="ignore")  # a model that has diverged is scored too
    def add(self, outputs: np.ndarray, expected: np.ndarray) -> None:
        outputs, expected = self._target.scored(outputs, expected)
        rows = max(1, BLOCK_OUTPUTS // math.prod(outputs.shape[1:]))
        for start in range(0, len(outputs), rows):
            for statistic in self._statistics.values():
                statistic.add(outputs[start : start + rows], expected[start : start + rows])
        self.rows += len(outputs)

    @np.errstate(all="ignore")
    def result(self) -> dict[str, Any]:
        if not self.rows:
            return {each.name: math.nan for each in self._metrics}
        values = (
            (x, x.function(*self._statistics[x.statistic].arguments())) for x in self._metrics
        )
        return {
            x.name: value if x.higher_is_better is None else float(value) for x, value in values
        }
