"""A saved model's predictions for new rows, in the original labels and units."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from netcli.backends import Arrays, Backend, Executable
from netcli.checkpoints.trained import NOT_FINITE_CAUSES, TrainedModel
from netcli.data import Chunk, Preprocessor, Split, kind_of
from netcli.encoders import Target
from netcli.encoders.targets.base import check_threshold
from netcli.errors import input_error
from netcli.graph import Array
from netcli.inference.outputs import Decoder, PredictionChunk
from netcli.model import PredictionProgram
from netcli.model.batch import batch_arrays
from netcli.model.index_errors import run_checked
from netcli.spec.sources import Source
from netcli.system.isolation import iterated_with_polars


class Predictor:
    """Computes the predictions, or else the named `outputs`. It compiles once for all sources."""

    def __init__(
        self, trained: TrainedModel, backend: Backend, outputs: Sequence[str] = ()
    ) -> None:
        self._preprocessor, self._backend = trained.model.preprocessor, backend
        self._model = trained.model.prediction_program(trained.batch_size, outputs)
        self._weights = trained.weights_for(self._model.program)
        self._decoder = Decoder(self._model.names, self._model.targets)
        self._has_run = False

    @property
    def targets(self) -> dict[str, Target]:
        """The targets, keyed by the name of their prediction column."""
        return {f"{prefix}prediction": x for prefix, x in self._decoder.by_prefix.items()}

    def predict(
        self, source: Source, threshold: float | None = None, history: bool = False
    ) -> Iterator[PredictionChunk]:
        """Yield the predictions for `source`, one chunk of rows at a time."""
        model, window = self._model, self._preprocessor.window
        if history and not window:
            raise input_error("--history is for a model that was trained on a `window`")
        check_threshold(threshold, model.targets)
        has_warned = False
        for chunk in iterated_with_polars(_chunks, source, self._preprocessor, history):
            batches = zip(*map(self._run, _batches(chunk.split, model)), strict=True)
            raw_outputs = [np.concatenate(parts)[: len(chunk.split)] for parts in batches]
            result = self._decoder.predictions(chunk, raw_outputs, window, threshold)
            if not has_warned and not _are_finite([*raw_outputs, *result.values.values()]):
                warning = f"some outputs are not finite: {NOT_FINITE_CAUSES}"
                result, has_warned = replace(result, warnings=[*result.warnings, warning]), True
            yield result

    @cached_property
    def _executable(self) -> Executable:
        """Compiled after the first rows are read, so that bad data fails before compilation."""
        return self._backend.compile([self._model.program])[0]

    def _run(self, batch: Arrays) -> list[Array]:
        program, arrays = self._model.program, {**self._weights, **batch}
        outputs = run_checked(self._executable, program, arrays, reuse_setup=self._has_run)
        self._has_run = True
        return outputs


def _are_finite(arrays: Sequence[Array]) -> bool:
    return all(np.isfinite(array).all() for array in arrays if array.dtype.kind == "f")


def _batches(split: Split, model: PredictionProgram) -> Iterator[dict[str, Array]]:
    for start in range(0, len(split), model.batch_size):
        arrays = batch_arrays(split, start, model.batch_size)
        yield {n: x.astype(np.float32) if x.dtype == np.uint8 else x for n, x in arrays.items()}


def _chunks(source: Source, preprocessor: Preprocessor, history: bool) -> Iterator[Chunk]:
    return kind_of(preprocessor).chunks(source, preprocessor, history)
