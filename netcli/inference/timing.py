"""How long a prediction takes."""

import statistics
import time
from collections.abc import Callable

import numpy as np

from netcli.backends import Backend
from netcli.checkpoints.trained import TrainedModel
from netcli.data import Split
from netcli.inference.array_predictor import ArrayPredictor
from netcli.inference.runner import Runner

MIN_CALLS = 5


def median_seconds(call: Callable[[], object], duration: float) -> float:
    """Call for about `duration` after a first call, and return the median of the later half."""
    call()
    samples, end = list[float](), time.perf_counter() + duration
    while (start := time.perf_counter()) < end or len(samples) < 2 * MIN_CALLS:
        call()
        samples.append(time.perf_counter() - start)
    return statistics.median(samples[len(samples) // 2 :])


def prediction_call(
    trained: TrainedModel, backend: Backend, split: Split, rows: int
) -> Callable[[], object]:
    """Return a call that predicts from an array, as `Model.predict` does, or from encoded rows."""
    inputs = split.inputs_at(split.positions.take(np.arange(rows), mode="wrap"))
    if ArrayPredictor.suits(trained):
        predictor, (x,) = ArrayPredictor(trained, backend), inputs.values()
        if predictor.predict(x):
            return lambda: predictor.predict(x)
    runner = Runner(trained, backend, has_lone_rows=True)
    return lambda: runner.run(inputs)
