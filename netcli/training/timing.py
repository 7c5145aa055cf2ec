"""How long a training step takes, and where the time goes."""

import statistics
from collections import defaultdict
from dataclasses import dataclass

from netcli.training.loop import paced
from netcli.training.trainer import Trainer

WARM_UP_SECONDS = 0.3
FEWEST_SAMPLES = 5


@dataclass(frozen=True)
class Share:
    """A layer's forward pass, backward pass and update, with whatever was fused into them."""

    layer: str
    seconds: float
    operations: int


def step_seconds(trainer: Trainer, duration: float) -> float:
    """The median over calls as long as those of the training loop."""
    trainer.start_epoch(1)
    steps, spent = 1, 0.0
    while spent < WARM_UP_SECONDS:
        seconds = trainer.run(steps)
        spent += seconds
        steps = paced(steps, seconds)
    samples: list[float] = []
    while sum(samples) < duration or len(samples) < FEWEST_SAMPLES:
        samples.append(trainer.run(steps))
    return statistics.median(samples) / steps


def layer_shares(trainer: Trainer, step: float) -> list[Share]:
    """The time of a `step`, divided as among its kernels when each is timed alone."""
    profiles = [trainer.step.profile(trainer.arrays) for _ in range(FEWEST_SAMPLES)]
    names = dict.fromkeys(["batch", *(x.name for x in trainer.project.training.layers), "loss"])
    seconds: dict[str, float] = defaultdict(float)
    operations: dict[str, int] = defaultdict(int)
    for costs in zip(*profiles, strict=True):
        layer = costs[0].origin.layer
        if layer not in names:
            layer = "batch" if layer.endswith(".columns") else "loss"
        seconds[layer] += statistics.median(cost.seconds for cost in costs)
        operations[layer] += costs[0].operations
    scale = step / (sum(seconds.values()) or 1)
    return [
        Share(name, seconds[name] * scale, operations[name]) for name in names if name in seconds
    ]
