"""Selects the weights to train, and updates them from their gradients."""

import inspect
import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace

from netcli.documents.document import Location
from netcli.errors import input_error
from netcli.graph import Node, made_by, topological
from netcli.model.layer import Layer, select_weights
from netcli.model.sparse import SparseGradient
from netcli.model.state_updates import StateUpdates
from netcli.nn import Scope, transforms
from netcli.nn.transforms import Transform, name_of
from netcli.spec import Config
from netcli.spec.calls import Call
from netcli.spec.train import TrainSpec


@dataclass(frozen=True)
class Phase:
    """The weights that one loss trains, and their optimizer. A step has at least one phase."""

    weights: list[Node]
    optimizer: Call  # any `lr` map is keyed by weight name
    repeat: int = 1


def phases_of(config: Config, layers: Sequence[Layer], losses: Sequence[Node]) -> list[Phase]:
    """Return the phase for each loss, or raise if one has no weights to train."""
    settings, document = config.spec.train, config.document

    def select(patterns: Sequence[str], *location: str | int) -> dict[Node, None]:
        return {
            weight: None
            for number, pattern in enumerate(patterns)
            for weight in select_weights(
                pattern, layers, document.place("train", *location, number)
            )
        }

    frozen = select(settings.freeze, "freeze")
    all_weights = {weight: None for layer in layers for weight in layer.weights.values()}
    if not all_weights:
        place = document.key_place("model")
        raise input_error("the model has no weights to train", place, help="end it with `head`")
    shared = _with_rates(settings.optimizer, config, layers, ("train", "optimizer"))
    phases = []
    for number, loss in enumerate(losses):
        phase, chosen, place = Phase([], shared), all_weights, document.key_place("loss")
        if settings.phases:
            written, location = settings.phases[number], ("train", "phases", number)
            chosen = select(written.updates, "phases", number, "updates")
            own = written.optimizer and _with_rates(written.optimizer, config, layers, location)
            phase, place = Phase([], own or shared, written.repeat), document.place(*location)
        read = set(topological([loss]))
        if not (reached := [weight for weight in chosen if weight in read]):
            raise input_error(
                "this loss depends on none of the weights that it should train", place
            )
        if not (weights := [weight for weight in reached if weight not in frozen]):
            place = document.place("train", "freeze")
            raise input_error("`freeze` leaves no weights to train", place, help="freeze fewer")
        phases.append(replace(phase, weights=weights))
    return phases


def base_rate(settings: TrainSpec) -> float:
    """Return the learning rate that a schedule's arguments refer to.

    This is the first phase's rate. For a map of rates it is the default, or else the largest.
    """
    optimizer = (settings.phases and settings.phases[0].optimizer) or settings.optimizer
    rate = optimizer.arguments["lr"]
    if isinstance(rate, dict):
        return float(rate.get("default") or max(rate.values(), default=_default_rate(optimizer)))
    return float(rate)


def _default_rate(optimizer: Call) -> float:
    return float(inspect.signature(optimizer.function).parameters["lr"].default)


def _with_rates(optimizer: Call, config: Config, layers: Sequence[Layer], at: Location) -> Call:
    """Expand the patterns of an `lr` map to weight names. The last matching pattern wins."""
    if not isinstance(by_name := optimizer.arguments["lr"], dict):
        return optimizer
    rates = {"default": by_name.get("default", _default_rate(optimizer))}
    for pattern, rate in by_name.items():
        if pattern != "default":
            place = config.document.key_place(*at, optimizer.name, "lr", pattern)
            rates |= {name_of(weight): rate for weight in select_weights(pattern, layers, place)}
    return replace(optimizer, arguments=optimizer.arguments | {"lr": rates})


def update_weights(
    config: Config, phase: Phase, scope: Scope, grads: StateUpdates, factor: Node | None
) -> StateUpdates:
    """Return the weights and optimizer state after one update. `factor` scales the step."""
    settings = config.spec.train
    candidates = grads.items() if settings.sparse_embeddings else ()
    tables = [
        rows for weight, gradient in candidates if (rows := SparseGradient.of(weight, gradient))
    ]
    steps: list[Transform] = []
    if settings.l1 or settings.l2:
        steps.append(transforms.add_penalties(settings.l1, settings.l2))
        steps += [rows.zero_duplicates for rows in tables]
    if settings.clip_value:
        steps.append(transforms.clip_by_value(settings.clip_value))
    if settings.clip_norm:
        steps.append(transforms.clip_by_norm(settings.clip_norm))
    steps.append(phase.optimizer())
    if factor is not None:
        steps.append(transforms.scale_by(factor))
    grads = dict(grads)
    for rows in tables:
        del grads[rows.table]
        grads[rows.proxy] = rows.gradient
        scope.variables.embedding_and_head_weights.add(rows.proxy)
    updates = transforms.chain(*steps)(scope, grads)
    changes = scope.variables.updates | transforms.map_updates(updates, operator.add)
    scope.variables.updates.clear()
    for rows in tables:
        changes = rows.write_back(changes, scope)
    return changes


def moving_averages(
    scope: Scope, weights: StateUpdates, decay: float
) -> tuple[dict[Node, Node], StateUpdates]:
    """Return each weight's exponential moving average variable, and the updates to them."""
    kept = scope.setting("ema", decay)
    rate = (1 - kept) / (1 - kept ** (scope.steps_done + 1))  # bias correction
    averages, changes = {}, {}
    for weight, value in weights.items():
        with made_by(weight.origin):
            average = averages[weight] = scope.within(name_of(weight)).state(
                "average", weight.shape
            )
            changes[average] = average + rate * (value - average)
    return averages, changes
