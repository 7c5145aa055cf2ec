"""Which metrics a run reports, and the one that it monitors."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from netcli.encoders import Target
from netcli.errors import input_error, listed
from netcli.metrics import find_metric
from netcli.model import Prediction
from netcli.spec import Config
from netcli.spec.train import TrainSpec

Metrics = dict[str, Any]  # numbers, a confusion matrix, and with several targets those of each


def metric_names(settings: TrainSpec, target: Target) -> list[str]:
    asked = [*settings.metrics, settings.monitor.rpartition(".")[2]]
    suited = (name for name in asked if (x := find_metric(name)) and target.has_task(x.tasks))
    return list(dict.fromkeys([*target.default_metrics, *suited]))


def is_higher_better(name: str) -> bool | None:
    """Whether a metric or a loss should rise; None if it is not one number."""
    return found.higher_is_better if (found := find_metric(name)) else False


def numbers_in(metrics: Mapping[str, Any]) -> dict[str, float]:
    """Return the metrics that are numbers. With several targets, names are as in `price.rmse`."""
    numbers = {name: value for name, value in metrics.items() if isinstance(value, float)}
    for target, own in metrics.items():
        if isinstance(own, dict):
            numbers |= {f"{target}.{name}": value for name, value in numbers_in(own).items()}
    return numbers


@dataclass(frozen=True)
class Monitor:
    name: str  # as in `numbers_in`

    def minimised_score(self, metrics: Metrics) -> float:
        """Return the monitored metric, negated if need be so that lower is better."""
        return self.signed(numbers_in(metrics)[self.name])

    def signed(self, value: float) -> float:
        return -value if is_higher_better(self.name.rpartition(".")[2]) else value

    @staticmethod
    def of(config: Config, predictions: Sequence[Prediction], targets: int) -> "Monitor":
        """Find `train.monitor`, and check that each of `train.metrics` can be measured."""
        settings, document = config.spec.train, config.document
        scored = [each.target for each in predictions]
        if targets > 1 and "loss" in (each.name for each in scored):
            message = "one of several targets is named `loss`, as the scores' own total is"
            raise input_error(message, document.place("data", "target"), help="rename that column")
        which = f"for the target {listed(each.name for each in scored)}" if scored else "here"
        offered = {"loss": "loss"}
        for target in scored:
            prefix = f"{target.name}." if targets > 1 else ""
            for name in ["loss", *metric_names(settings, target)]:
                offered.setdefault(prefix + name, name)
        for number, name in enumerate(settings.metrics):
            if name not in offered.values():
                hint = "remove it" if scored else "metrics need a target, and a `head` for it"
                place = document.place("train", "metrics", number)
                raise input_error(f"there is no {name} {which}", place, help=hint)
        offered = {key: name for key, name in offered.items() if is_higher_better(name) is not None}
        lone = f"{scored[0].name}." if targets == len(scored) == 1 else ""
        wanted = settings.monitor.removeprefix(lone)
        found = [wanted] if wanted in offered else [k for k in offered if offered[k] == wanted]
        if len(found) != 1:
            raise input_error(
                f"there is {'more than one' if found else 'no'} {wanted} to monitor {which}",
                document.place("train", "monitor"),
                help=f"choose {listed(found or offered, 'or')}",
            )
        return Monitor(found[0])
