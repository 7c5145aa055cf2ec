"""The models that are timed, and the batch that each one trains on."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Workload:
    """What a peer must know of a config's data. Images have their channels last."""

    name: str
    batch_size: int
    shape: tuple[int, ...]
    classes: int

    @property
    def config(self) -> Path:
        return Path(__file__).parent / "models" / f"{self.name}.yaml"

    def batch(self) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
        """Random inputs and labels, the same for every peer."""
        random = np.random.default_rng(0)
        inputs = random.standard_normal((self.batch_size, *self.shape), dtype=np.float32)
        return inputs, random.integers(self.classes, size=self.batch_size)


WORKLOADS = {
    workload.name: workload
    for workload in [
        Workload("tabular", batch_size=256, shape=(108,), classes=2),
        Workload("mlp", batch_size=128, shape=(784,), classes=10),
        Workload("cnn", batch_size=128, shape=(28, 28, 1), classes=10),
    ]
}
