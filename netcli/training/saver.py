"""When to write checkpoints: after each epoch, and every few minutes within a long epoch."""

import time
from collections.abc import Sequence
from dataclasses import replace

from netcli.checkpoints.checkpoint import Checkpoint
from netcli.checkpoints.run_folder import Row, RunFolder
from netcli.system.interrupts import uninterrupted

MAX_UNSAVED_SECONDS = 120.0  # the most work that a crash loses
WORK_TO_WRITE_RATIO = 40  # so that writes take about 1/40 of a run of very short epochs
MAX_DELAY_SECONDS = 0.5  # how long an epoch may stay buffered, to be written with the next ones
FROZEN_WORK_TO_WRITE_RATIO = 4  # a small head's epoch is far faster than writing its backbone
MAX_BUFFERED_BYTES = 64 * 2**20  # of state; the last and the best may each hold a copy


class Saver:
    """Writes checkpoints. An epoch that ends soon after a write is buffered until `flush`."""

    def __init__(self, folder: RunFolder) -> None:
        self._folder = folder
        self._rows: list[Row] = []
        self._last: Checkpoint | None = None
        self._best: Checkpoint | None = None
        self._written = self._due = time.perf_counter()

    @property
    def has_pending(self) -> bool:
        return self._last is not None

    @property
    def is_stale(self) -> bool:
        """Whether `MAX_UNSAVED_SECONDS` have passed since the last write."""
        return time.perf_counter() - self._written >= MAX_UNSAVED_SECONDS

    def add(self, checkpoint: Checkpoint, rows: Sequence[Row] = (), is_best: bool = False) -> None:
        """Write or buffer a checkpoint. One with no `rows` is always written at once.

        So is a sharded one, as the ranks' clocks would not agree on a later moment.

        The caller may change the checkpoint's arrays after this returns. Read-only ones, which are
        a frozen backbone's, need no copy.
        """
        changing = {name: x for name, x in checkpoint.arrays.items() if x.flags.writeable}
        is_small = sum(array.nbytes for array in changing.values()) <= MAX_BUFFERED_BYTES
        may_wait = rows and is_small and not checkpoint.is_sharded
        if is_deferred := may_wait and time.perf_counter() < self._due:
            copies = {name: array.copy() for name, array in changing.items()}
            checkpoint = replace(checkpoint, arrays=checkpoint.arrays | copies)
        with uninterrupted():
            self._rows += rows
            self._last, self._best = checkpoint, checkpoint if is_best else self._best
            if not is_deferred:
                self.flush()

    def replace_best(self, checkpoint: Checkpoint) -> None:
        """Write `checkpoint` as the best at the next flush, unless a better one comes first."""
        self._best = checkpoint

    def flush_if_due(self) -> None:
        if time.perf_counter() >= self._due:
            self.flush()

    def flush(self) -> None:
        if not self._last:
            return
        with uninterrupted():
            start, pending = time.perf_counter(), (self._rows, self._last, self._best)
            self._rows, self._last, self._best = [], None, None  # a failed write is not retried
            self._folder.record(*pending)
            self._written = time.perf_counter()
            delay = min(WORK_TO_WRITE_RATIO * (seconds := self._written - start), MAX_DELAY_SECONDS)
            if not all(array.flags.writeable for array in pending[1].arrays.values()):
                delay = max(delay, FROZEN_WORK_TO_WRITE_RATIO * seconds)
            self._due = self._written + delay
