"""A saved model's outputs for encoded rows."""

from collections.abc import Mapping, Sequence

import numpy as np

from netcli.backends import Backend, Executable
from netcli.checkpoints.trained import TrainedModel
from netcli.data import Field, Split
from netcli.graph import Array
from netcli.model.batch import seed_arrays
from netcli.model.features import Featurizer
from netcli.model.index_errors import run_checked

LONE_ROW_COST = 16  # roughly, in rows of a whole batch

Inputs = Mapping[str, Array]  # encoded rows, by input


class Runner:
    """Computes the predictions, or else the named `outputs`, for any number of rows."""

    def __init__(
        self,
        trained: TrainedModel,
        backend: Backend,
        outputs: Sequence[str] = (),
        has_lone_rows: bool = False,
    ) -> None:
        """With `has_lone_rows`, a few rows get a program of their own rather than a whole batch."""
        self.preprocessor, self._backend = trained.model.preprocessor, backend
        sizes = dict.fromkeys([trained.batch_size, *[1] * has_lone_rows])
        self._models = {
            size: trained.model.prediction_program(size, outputs, has_features=True)
            for size in sizes
        }
        self.model = self._models[trained.batch_size]
        self._weights = trained.weights_for(self.model.program, self.model.backbones)
        self._featurizer = Featurizer(
            self.model.backbones, backend, has_fixed_weights=True, has_lone_rows=has_lone_rows
        )
        self._executables: dict[int, Executable] = {}
        self._have_run: set[int] = set()

    def compile(self) -> None:
        """By default this waits for the first rows, so that bad data fails before it."""
        if not self._executables:
            compiled = self._backend.compile([each.program for each in self._models.values()])
            self._executables = dict(zip(self._models, compiled, strict=True))

    def run(self, inputs: Inputs) -> list[Array]:
        fields = {name: Field(rows) for name, rows in inputs.items()}
        return self.run_split(Split(fields, {}, np.arange(len(next(iter(inputs.values()))))))

    def run_split(self, split: Split) -> list[Array]:
        self.compile()
        size, split = self.model.batch_size, self._featurizer.add_features(self._weights, split)
        size = min(self._models) if len(split) <= max(1, size // LONE_ROW_COST) else size
        rows = split.positions.take(np.arange(-(-len(split) // size) * size), mode="wrap")
        batches = (
            self._run_batch(split, rows[start : start + size], start)
            for start in range(0, len(split), size)
        )
        return [np.concatenate(parts)[: len(split)] for parts in zip(*batches, strict=True)]

    def _run_batch(self, split: Split, rows: Array, start: int) -> list[Array]:
        arrays, inputs, size = (
            self._weights | seed_arrays(0, start),
            split.inputs_at(rows),
            len(rows),
        )
        for name, features in split.features.items():
            arrays[f"batch/features/{name}"] = features.at(rows)
        for name, fitted in self.preprocessor.inputs.items():
            arrays[f"batch/inputs/{name}"] = inputs[name].astype(fitted.batch_dtype, copy=False)
        executable, program = self._executables[size], self._models[size].program
        outputs = run_checked(executable, program, arrays, size in self._have_run)
        self._have_run.add(size)
        return outputs
