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
        # The metrics of each epoch, the last epoch's state, and any new best.
        self._waiting: tuple[list[Mapping[str, float]], Checkpoint, Checkpoint | None] | None = None
        self._due = 0.0

    def add(
        self, row: Mapping[str, float], checkpoint: Checkpoint, is_best: bool, is_final: bool
    ) -> None:
        """The checkpoint's arrays may change once this returns."""
        is_large = sum(array.nbytes for array in checkpoint.arrays.values()) > LARGEST_KEPT
        is_due = is_final or is_large or time.perf_counter() >= self._due
        if not is_due:
            copies = {name: array.copy() for name, array in checkpoint.arrays.items()}
            checkpoint = replace(checkpoint, arrays=copies)
        rows, best = self._waiting[::2] if self._waiting else ([], None)
        # All at once, and dropped only once written, so that Ctrl-C never comes between.
        self._waiting = [*rows, row], checkpoint, checkpoint if is_best else best
        if is_due:
            self.flush()

    def flush(self) -> None:
        if self._waiting:
            start = time.perf_counter()
            self._folder.record(*self._waiting)
            self._waiting = None
            self._due = start + (time.perf_counter() - start) * (1 + WORK_A_WRITE)
