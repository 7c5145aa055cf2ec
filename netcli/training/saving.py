"""When a run's epochs reach the disk: each as it ends, unless writing would outweigh training."""

import time
from collections.abc import Mapping
from dataclasses import replace

from netcli.training.checkpoint import Checkpoint
from netcli.training.run_folder import RunFolder

WORK_A_WRITE = 40  # so that writing takes about a fortieth of a run at most
LARGEST_KEPT = 64 * 2**20  # bytes of state; the last and the best may each take a copy


class Saver:
    """An epoch that ends soon after a write is kept in memory, until a later one or `flush`."""

    def __init__(self, folder: RunFolder) -> None:
        self._folder = folder
        self._rows: list[Mapping[str, float]] = []
        self._last: Checkpoint | None = None
        self._best: Checkpoint | None = None
        self._due = 0.0

    def add(
        self, row: Mapping[str, float], checkpoint: Checkpoint, is_best: bool, is_final: bool
    ) -> None:
        """The checkpoint's arrays may change once this returns."""
        is_large = sum(array.nbytes for array in checkpoint.arrays.values()) > LARGEST_KEPT
        is_due = is_final or is_large or time.perf_counter() >= self._due
        self._rows.append(row)
        self._last, self._best = None, None if is_best else self._best  # freed before the copy
        if not is_due:
            copies = {name: array.copy() for name, array in checkpoint.arrays.items()}
            checkpoint = replace(checkpoint, arrays=copies)
        self._last, self._best = checkpoint, checkpoint if is_best else self._best
        if is_due:
            self.flush()

    def flush(self) -> None:
        rows, last, best = self._rows, self._last, self._best
        self._rows, self._last, self._best = [], None, None
        if last:
            start = time.perf_counter()
            self._folder.record(rows, last, best)
            self._due = start + (time.perf_counter() - start) * (1 + WORK_A_WRITE)
