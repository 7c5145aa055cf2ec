"""What must hold for any metric, checked on its `samples`."""

from collections.abc import Callable
from typing import Any

import numpy as np

from netcli.encoders import TARGETS, ForecastTarget, NumberTarget, Target
from netcli.metrics.metric import METRICS, Metric, MetricSample, MetricTotals

SAMPLE_K = 2  # for a metric whose name ends in `_k`


def check_metric(function: Callable[..., Any]) -> None:
    """Raise `AssertionError` unless a metric gives its samples' values, in any batches."""
    declared = METRICS[function.__name__]
    name = declared.name[:-1] + str(SAMPLE_K) if declared.takes_k else declared.name
    assert declared.samples, f"{name} has no samples"
    for sample in declared.samples:
        target, outputs, expected = _as_model_outputs(declared, sample)
        for size in (len(outputs), 1):
            totals = MetricTotals(target, [name])
            for start in range(0, len(outputs), size):
                totals.add(outputs[start : start + size], expected[start : start + size])
            np.testing.assert_allclose(
                totals.result()[name], sample.value, 1e-5, 1e-8, err_msg=name
            )


def _as_model_outputs(
    declared: Metric, sample: MetricSample
) -> tuple[Target, np.ndarray, np.ndarray]:
    """Return a target fitted to a sample, with the sample as outputs and encoded rows."""
    kind = next(each for each in TARGETS.values() if each.task == declared.tasks[0])
    actual, predicted = np.array(sample.actual), np.array(sample.predicted, np.float64)
    if issubclass(kind, NumberTarget):
        actual, predicted = (each.reshape(len(actual), -1) for each in (actual, predicted))
    target = kind.from_array("y", actual, "")
    if target.holds_indices:
        target = target.replace(classes=tuple(map(str, range(predicted.shape[-1]))))
    target = target.fit(actual, "")
    with np.errstate(divide="ignore"):
        if isinstance(target, NumberTarget):
            outputs = (predicted - target.mean) / target.std
        else:
            outputs = np.log(predicted if target.holds_indices else predicted / (1 - predicted))
    expected = target.transform(actual, "")
    if isinstance(target, ForecastTarget):  # of a series that usually changes by 1
        expected = np.stack([expected, np.full(expected.shape, target.std)], -1)
    return target, outputs, expected
