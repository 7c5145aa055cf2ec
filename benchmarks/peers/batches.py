"""The one batch that a peer trains on."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks.workloads import Workload


def random_batch(workload: Workload) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return random inputs and targets, the same for every peer."""
    random = np.random.default_rng(0)
    input_shape = (workload.batch_size, *workload.shape)
    output_shape = (workload.batch_size, *workload.model.output_shape(workload.shape))
    if workload.vocabulary:
        inputs = random.integers(workload.vocabulary, size=input_shape)
    else:
        inputs = random.standard_normal(input_shape, dtype=np.float32)
    if workload.loss == "cross_entropy":
        return inputs, random.integers(output_shape[-1], size=output_shape[:-1])
    return inputs, random.standard_normal(output_shape, dtype=np.float32)
