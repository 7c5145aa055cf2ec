"""The few batch sizes that a model predicts in, and the choice among them."""

import math
from collections.abc import Sequence
from contextlib import suppress

from netcli.backends import variables_of
from netcli.checkpoints.trained import TrainedModel
from netcli.compiler.plan import MAX_REUSED_BYTES
from netcli.compiler.sharding.placement import Shard, mixes_rows
from netcli.errors import InputError
from netcli.graph import topological
from netcli.model.programs import PredictionProgram

ROW_VARIABLES = ("batch/inputs/", "batch/features/")
SIZES = (1, 16, 256)  # besides that of training
BATCH_COST = 8  # of one more batch, roughly, in rows: it reads every weight again
MAX_VALUE_BYTES = 32 << 20  # of one layer's output, in a batch larger than that of training


class BatchSizes:
    def __init__(
        self, trained: TrainedModel, outputs: Sequence[str] = (), has_lone_rows: bool = False
    ) -> None:
        """Without `has_lone_rows` there is one size, as another would not repay its compilation."""
        self._model, self._outputs = trained.model, outputs
        self._programs: dict[int, PredictionProgram] = {}
        self.usual = self.program(usual := trained.batch_size)
        self._candidates = {usual, *self._other_sizes()} if has_lone_rows else {usual}

    def _other_sizes(self) -> list[int]:
        """There are none for a model that mixes a batch's rows, whose answers they would change."""
        usual, program = self.usual.batch_size, self.usual.program
        with suppress(InputError):
            probe = self.program(max(usual, 2))
            rows = (
                x
                for x in variables_of(probe.program)
                if x.attributes["name"].startswith(ROW_VARIABLES)
            )
            if mixes_rows(probe.program.outputs, probe.batch_size, dict.fromkeys(rows, Shard(0))):
                return []
        values = (x.nbytes for x in topological(program.outputs) if x.shape[:1] == (usual,))
        row_bytes = max(values, default=0) // usual
        # A larger batch would pack a copy of the weights of its own.
        is_light = sum(x.nbytes for x in program.invariant) <= MAX_REUSED_BYTES
        return [x for x in SIZES if x < usual or (is_light and x * row_bytes <= MAX_VALUE_BYTES)]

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
