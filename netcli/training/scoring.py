"""Running a model over a split."""

from dataclasses import dataclass

import numpy as np

from netcli.backends import Arrays, Executable
from netcli.datasets import Encoding, Split
from netcli.graph import Array
from netcli.training.metrics import Metrics, baseline, measure


@dataclass(frozen=True)
class Score:
    rows: int
    metrics: Metrics
    baseline: Metrics


@dataclass(frozen=True)
class Scorer:
    executable: Executable
    batch_size: int
    encoding: Encoding

    def score(self, weights: Arrays, split: Split) -> Score:
        """The last batch is padded, and its padding dropped, so the batch size changes nothing."""
        batches = []
        for start in range(0, len(split), self.batch_size):
            batch = {
                "batch/inputs": self._batch(split.inputs, start),
                "batch/targets": self._batch(split.targets, start),
            }
            batches.append(self.executable.run({**weights, **batch}))
        outputs, losses = (
            np.concatenate(parts)[: len(split)] for parts in zip(*batches, strict=True)
        )
        target = self.encoding.target
        metrics = measure(target, outputs, losses, split.targets)
        return Score(len(split), metrics, baseline(target, split.targets))

    def _batch(self, array: Array, start: int) -> Array:
        rows = array[start : start + self.batch_size]
        if missing := self.batch_size - len(rows):
            return np.concatenate([rows, np.zeros((missing, *rows.shape[1:]), rows.dtype)])
        return rows
