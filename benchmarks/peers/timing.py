"""Time a training step, whichever framework runs it."""

import math
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass

WARM_UP_SECONDS = 0.3
WARM_UP_STEPS = 3
BURST_SECONDS = 0.02
TIMED_SECONDS = 1.0
MIN_BURSTS = 10
SLOW_STEP_SECONDS = 1.0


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

    Slow steps need no bursts, and only six are taken, of which the last four count.
    """
    losses = [trainer.train(1)]  # compiles

    def step_seconds(burst: int, duration: float, min_samples: int) -> list[float]:
        samples: list[float] = []
        while burst * sum(samples) < duration or len(samples) < min_samples:
            start = time.perf_counter()
            losses.append(trainer.train(burst))
            samples.append(trainer.common_seconds(time.perf_counter() - start) / burst)
        return samples

    samples = step_seconds(burst=1, duration=WARM_UP_SECONDS, min_samples=WARM_UP_STEPS)
    if min(samples) < SLOW_STEP_SECONDS:
        samples = step_seconds(math.ceil(BURST_SECONDS / min(samples)), TIMED_SECONDS, MIN_BURSTS)
    else:
        samples = samples[1:] + step_seconds(burst=1, duration=0, min_samples=2)
    # A compiler that dropped the update, or a model gone to NaN, would still give a time. The
    # last loss alone does not tell, since a deep model's may spike in its first steps.
    if not (min(losses) < losses[0] and math.isfinite(losses[-1])):
        raise RuntimeError("the loss did not fall")
    return 1000 * statistics.median(samples)
