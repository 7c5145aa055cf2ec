"""A saved model's outputs for encoded rows."""

import functools
from collections.abc import Mapping, Sequence

import numpy as np

from netcli.backends import Backend
from netcli.checkpoints.trained import TrainedModel
from netcli.data import Field, Split
from netcli.graph import Array
from netcli.inference.batch_sizes import BatchSizes
from netcli.model.batch import seed_arrays
from netcli.model.features import Featurizer
from netcli.model.index_errors import CheckedProgram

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
        """With `has_lone_rows`, few rows get a program of their own rather than a whole batch."""
        self.preprocessor = trained.model.preprocessor
        self._sizes = BatchSizes(trained, outputs, has_lone_rows)
        self.model = self._sizes.usual
        self._weights = trained.weights_for(self.model.program, self.model.backbones)
        self._featurizer = Featurizer(
            self.model.backbones, backend, has_fixed_weights=True, has_lone_rows=has_lone_rows
        )
        self._program = functools.cache(
            lambda size: CheckedProgram(self._sizes.program(size).program, backend)
        )

    def compile(self) -> None:
        """By default a size waits for its first rows, so that bad data fails before it."""
        for size in self._sizes.all:
            _ = self._program(size).executable

    def run(self, inputs: Inputs) -> list[Array]:
        fields = {name: Field(rows) for name, rows in inputs.items()}
        return self.run_split(Split(fields, {}, np.arange(len(next(iter(inputs.values()))))))

    def run_split(self, split: Split) -> list[Array]:
        split = self._featurizer.add_features(self._weights, split)
        size = self._sizes.for_rows(len(split))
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
        return self._program(size).run(arrays)
