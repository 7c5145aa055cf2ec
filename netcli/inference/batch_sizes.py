"""The few batch sizes that a model predicts in, and the choice among them."""

import math
from collections.abc import Sequence
from contextlib import suppress

from netcli.checkpoints.trained import TrainedModel
from netcli.errors import InputError
from netcli.graph import topological
from netcli.model.programs import PredictionProgram

SIZES = (1, 16, 256)  # besides that of training
BATCH_COST = 8  # of one more batch, roughly, in rows: it reads every weight again
MAX_VALUE_BYTES = 32 << 20  # of one layer's output, in a batch larger than that of training


class BatchSizes:
    def __init__(
        self, trained: TrainedModel, outputs: Sequence[str] = (), has_few_rows: bool = False
    ) -> None:
        """Without `has_few_rows` there is one size, as another would not repay its compilation."""
        self._model, self._outputs = trained.model, outputs
        self._programs: dict[int, PredictionProgram] = {}
        self.usual = self.program(usual := trained.batch_size)
        values = (x for x in topological(self.usual.program.outputs) if x.shape[:1] == (usual,))
        row_bytes = max((x.nbytes // usual for x in values), default=1)
        fitting = (x for x in SIZES if x < usual or x * row_bytes <= MAX_VALUE_BYTES)
        self._candidates = {usual, *fitting} if has_few_rows else {usual}

    def program(self, size: int) -> PredictionProgram:
        if size not in self._programs:
            self._programs[size] = self._model.prediction_program(size, self._outputs, True)
        return self._programs[size]

    def for_rows(self, rows: int) -> int:
        """Return the size in which so many rows take the least time."""

        def cost(size: int) -> int:
            return math.ceil(rows / size) * (size + BATCH_COST)

        return next(filter(self._builds, sorted(self._candidates, key=cost)))

    @property
    def all(self) -> list[int]:
        return [*filter(self._builds, sorted(self._candidates))]

    def _builds(self, size: int) -> bool:
        """A model may have its batch size written into a shape."""
        with suppress(InputError):
            return bool(self.program(size))
        self._candidates.discard(size)
        return False
