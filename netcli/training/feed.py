"""How the training rows reach the step: all at once, or those of the next few steps."""

from collections.abc import Callable, Container

import numpy as np

from netcli.backends import Arrays, Backend
from netcli.data import Field, Split
from netcli.graph import Array
from netcli.model.batch import fields_of
from netcli.model.step import Batching
from netcli.system.threads import in_background

ORDER = "data/order"


class Feed:
    """The step gathers its batch from the split's own arrays."""

    def __init__(self, split: Split, batching: Batching) -> None:
        self._fields = {f"data/{name}": field for name, field in fields_of(split).items()}
        self._batching = batching

    def initial_arrays(self, backend: Backend) -> dict[str, Array]:
        order = self._batching.order
        arrays = {name: field.values for name, field in self._fields.items()}
        return arrays | {ORDER: backend.store(np.zeros(order.shape, order.dtype))}

    def new_order(self, arrays: Arrays) -> Array:
        """Return the array to fill with the positions of an epoch's rows, by update and by step."""
        return arrays[ORDER]

    def stage(self, arrays: Arrays, first: int, steps: int) -> int:
        """Put in place the rows for some of the `steps` from the step `first`. Return how many."""
        return steps


class StagedFeed(Feed):
    """The step gathers from a buffer, for rows that are on disk or on other ranks.

    It holds `staged_steps` steps' batches. Of each, only `rows` are filled in, and only in the
    fields that are `read`. While those steps run, a thread reads the next ones' from the disk.
    """

    def __init__(self, split: Split, batching: Batching, rows: range, read: Container[str]) -> None:
        super().__init__(split, batching)
        self._rows, self._read = slice(rows.start, rows.stop), read
        self._shape = batching.updates_per_step, -1, batching.accumulate, batching.batch_size
        rows_in_epoch = batching.staged_rows // batching.staged_steps * batching.steps_in_epoch
        self._order = np.zeros(rows_in_epoch, batching.position_dtype).reshape(self._shape)
        self._staged: int | None = None  # the first step in the buffer
        self._prefetched: dict[int, Callable[[], dict[str, Array]]] = {}

    def initial_arrays(self, backend: Backend) -> dict[str, Array]:
        batching = self._batching
        order = np.arange(batching.staged_rows, dtype=batching.position_dtype)
        arrays = {
            name: np.zeros((batching.staged_rows, *field.row_shape), field.values.dtype)
            for name, field in self._fields.items()
        }
        return arrays | {ORDER: backend.store(order.reshape(batching.order.shape))}

    def new_order(self, arrays: Arrays) -> Array:
        self._staged, self._prefetched = None, {}
        return self._order

    def stage(self, arrays: Arrays, first: int, steps: int) -> int:
        size, epoch = self._batching.staged_steps, self._batching.steps_in_epoch
        start = (first := first % epoch) - first % size
        if start != self._staged:
            coming = self._prefetched.pop(start, None)
            for name, rows in (coming() if coming else self._fetch(start)).items():
                buffer = arrays[name].reshape(*self._shape, *self._fields[name].row_shape)
                buffer[:, : rows.shape[1], :, self._rows] = rows
            self._staged, following = start, start + size
            # Ranks must fetch from each other in step with the rest of their exchanges.
            if following < epoch and not any(x.is_sharded for x in self._fields.values()):
                self._prefetched = {following: in_background(lambda: self._fetch(following))}
        return min(steps, min(start + size, epoch) - first)

    def _fetch(self, start: int) -> dict[str, Array]:
        positions = self._order[:, start : start + self._batching.staged_steps, :, self._rows]

        def rows_of(name: str, field: Field) -> Array:
            wanted = positions if name in self._read else positions[:, :0]
            return field.at(wanted.ravel()).reshape(*wanted.shape, *field.row_shape)

        return {name: rows_of(name, field) for name, field in self._fields.items()}
