"""Running sums for a model that gives numbers."""

import math
from typing import Any

import numpy as np

from netcli.datasets.encoding import NumberTarget
from netcli.graph import Array


class ErrorSums:
    """Sums over rows for each output, in standardised units until `metrics`."""

    def __init__(self, target: NumberTarget) -> None:
        self.std = target.std
        self.rows = 0
        self.origin = self.sums = np.zeros(())

    def add(self, outputs: Array, expected: Array) -> None:
        expected = expected.astype(np.float64)
        if not self.rows:
            # Measured from one of their own, equal targets have a variance of exactly zero.
            self.origin = expected[0]
        errors, offsets = outputs.reshape(expected.shape) - expected, expected - self.origin
        terms = errors**2, np.abs(errors), offsets, offsets**2
        self.sums = self.sums + np.stack([term.sum(axis=0) for term in terms])
        self.rows += len(expected)

    def metrics(self) -> dict[str, Any]:
        """R² is a mean over the outputs whose targets vary, and NaN if none do."""
        squared, absolute, offset, squared_offset = self.sums / self.rows
        variance = squared_offset - offset**2
        unexplained = np.extract(variance > 0, squared / variance)
        return {
            "rmse": math.sqrt(np.mean(squared * self.std**2)),
            "mae": float(np.mean(absolute * self.std)),
            "r2": 1 - float(unexplained.mean()) if unexplained.size else math.nan,
        }
