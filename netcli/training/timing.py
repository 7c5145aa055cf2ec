"""How long a training step takes, and where the time goes."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass, replace

from netcli.backends import Cost
from netcli.ops.gather_scatter import IndexFault
from netcli.training.diagnosis import diagnose_failure
from netcli.training.loop import steps_per_call
from netcli.training.trainer import Trainer

WARM_UP_SECONDS = 0.3
MIN_SAMPLES = 5


@dataclass(frozen=True)
class LayerCost:
    """The cost of a layer's forward pass, backward pass and update, and any ops fused into them."""

    layer: str
    seconds: float
    operations: int
    bytes: int

    @staticmethod
    def of(layer: str, parts: "Sequence[Cost | LayerCost]", scale: float = 1) -> "LayerCost":
        seconds = scale * sum(part.seconds for part in parts)
        return LayerCost(
            layer, seconds, sum(x.operations for x in parts), sum(x.bytes for x in parts)
        )


def step_seconds(trainer: Trainer, duration: float) -> float:
    """Return the median time per step, over calls as long as the training loop's."""
    trainer.shuffle(1)
    try:
        return _median_seconds(trainer, duration)
    except IndexFault:
        raise diagnose_failure(trainer, None, stride=1) from None


def _median_seconds(trainer: Trainer, duration: float) -> float:
    steps, spent = 1, 0.0
    while spent < WARM_UP_SECONDS:
        seconds = trainer.run(steps)
        spent += seconds
        steps = steps_per_call(steps, seconds)
    samples: list[float] = []
    while sum(samples) < duration or len(samples) < MIN_SAMPLES:
        samples.append(trainer.run(steps))
    return statistics.median(samples) / steps


def layer_costs(trainer: Trainer, step: float) -> list[LayerCost]:
    """Divide a step's time of `step` seconds among the layers, in proportion to their kernels."""
    profiles = [
        trainer.step.profile(trainer.arrays, steps_per_call(1, step)) for _ in range(MIN_SAMPLES)
    ]
    names = ["batch", *(x.name for x in trainer.project.training.layers), "loss"]
    by_layer: dict[str, list[Cost]] = {name: [] for name in names}
    for costs in zip(*profiles, strict=True):
        layer = costs[0].origin.layer
        if layer not in by_layer:
            layer = "batch" if layer.endswith(".columns") else "loss"
        seconds = statistics.median(cost.seconds for cost in costs)
        by_layer[layer].append(replace(costs[0], seconds=seconds))
    scale = step / (sum(cost.seconds for costs in by_layer.values() for cost in costs) or 1)
    return [LayerCost.of(name, costs, scale) for name, costs in by_layer.items() if costs]
