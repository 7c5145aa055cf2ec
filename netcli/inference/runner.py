"""A saved model's outputs for encoded rows."""

from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np

from netcli.backends import Backend, Executable
from netcli.checkpoints.trained import TrainedModel
from netcli.data import Field, Split
from netcli.graph import Array
from netcli.model.batch import seed_arrays
from netcli.model.index_errors import run_checked

Inputs = Mapping[str, Array]  # encoded rows, by input


class Runner:
    """Computes the predictions, or else the named `outputs`, for any number of rows."""

    def __init__(
        self, trained: TrainedModel, backend: Backend, outputs: Sequence[str] = (), rows: int = 0
    ) -> None:
        """`rows` is the size of the batch that is compiled. By default it is as in training."""
        self.preprocessor, self._backend = trained.model.preprocessor, backend
        self.model = trained.model.prediction_program(rows or trained.batch_size, outputs)
        self._weights = trained.weights_for(self.model.program)
        self._has_run = False

    def run(self, inputs: Inputs) -> list[Array]:
        fields = {name: Field(rows) for name, rows in inputs.items()}
        return self.run_split(Split(fields, {}, np.arange(len(next(iter(inputs.values()))))))

    def run_split(self, split: Split) -> list[Array]:
        size = self.model.batch_size
        positions = np.resize(split.positions, (-(-len(split) // size), size))
        batches = (self._run_batch(split.inputs_at(x), at * size) for at, x in enumerate(positions))
        return [np.concatenate(parts)[: len(split)] for parts in zip(*batches, strict=True)]

    @cached_property
    def _executable(self) -> Executable:
        """Compiled after the first rows are read, so that bad data fails before compilation."""
        return self._backend.compile([self.model.program])[0]

    def _run_batch(self, inputs: Inputs, first_row: int) -> list[Array]:
        arrays = self._weights | seed_arrays(0, first_row)
        for name, fitted in self.preprocessor.inputs.items():
            arrays[f"batch/inputs/{name}"] = inputs[name].astype(fitted.batch_dtype, copy=False)
        outputs = run_checked(self._executable, self.model.program, arrays, self._has_run)
        self._has_run = True
        return outputs
