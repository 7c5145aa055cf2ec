"""Time a training step, whichever framework runs it."""

import math
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass

WARM_UP_SECONDS = 0.3
BURST_SECONDS = 0.02
TIMED_SECONDS = 1.0
MIN_BURSTS = 10
SLOW_STEP_SECONDS = 1.0
SLOW_STEP_SAMPLES = 3


@dataclass(frozen=True)
class Trainer:
    """One way in which a peer can train a model."""

    parameters: int
    train: Callable[[int], float]
    """Take that many steps, wait until they are done, and return the last loss."""
    common_seconds: Callable[[float], float] = float
    """Map this rank's time to one common to all ranks, so that all take equally many steps."""


Setups = dict[str, Callable[[], Trainer]]
"""The candidate set-ups by name, with the simplest first."""


def median_step_ms(trainer: Trainer) -> float:
    """Time short bursts, so that a peer may dispatch a step while the one before still runs.

    Slow steps need no bursts, and six are taken in all.
    """
    first_loss = trainer.train(1)  # compiles
    (second_step,) = _step_seconds(trainer, burst=1, duration=0, min_samples=1)
    samples = _step_seconds(trainer, 1, WARM_UP_SECONDS, min_samples=SLOW_STEP_SAMPLES)
    if (warm_step := min(second_step, *samples)) < SLOW_STEP_SECONDS:
        burst = math.ceil(BURST_SECONDS / warm_step)
        samples = _step_seconds(trainer, burst, duration=TIMED_SECONDS, min_samples=MIN_BURSTS)
    # A compiler that dropped the update, or a model gone to NaN, would still give a time.
    if not trainer.train(1) < first_loss:
        raise RuntimeError("the loss did not fall")
    return 1000 * statistics.median(samples)


def _step_seconds(trainer: Trainer, burst: int, duration: float, min_samples: int) -> list[float]:
    samples: list[float] = []
    while burst * sum(samples) < duration or len(samples) < min_samples:
        start = time.perf_counter()
        trainer.train(burst)
        samples.append(trainer.common_seconds(time.perf_counter() - start) / burst)
    return samples
