"""Encoded rows, ready to train on."""

from dataclasses import dataclass

import numpy as np

from netcli.datasets.encoding import Encoding


@dataclass(frozen=True)
class Split:
    """Rows as C-contiguous arrays. The model reads `inputs / encoding.divisor`."""

    inputs: np.ndarray  # (rows, *encoding.shape), float32 or uint8
    targets: np.ndarray  # class indices as int32 (rows,), or standardised float32 (rows, 1)

    def __len__(self) -> int:
        return len(self.targets)

    def take(self, rows: np.ndarray) -> "Split":
        return Split(self.inputs[rows], self.targets[rows])


@dataclass(frozen=True)
class Dataset:
    """A run's splits, whose inputs share one dtype, and an account of how they were made."""

    train: Split
    validation: Split | None
    test: Split | None
    encoding: Encoding
    fingerprint: str  # by which `load_held_out` knows the sources again
    summary: list[tuple[str, str]]  # the lines that head a run
    columns: list[tuple[str, str, str]]  # name, type and encoding; empty for a tensor
    warnings: list[str]
