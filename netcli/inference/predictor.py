"""A saved model's predictions for new rows, in the original labels and units."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from netcli.backends import Arrays, Backend, Executable
from netcli.checkpoints.trained import NOT_FINITE_CAUSES, TrainedModel
from netcli.datasets import Chunk, NumberTarget, Split, Target, stream_unlabelled
from netcli.errors import input_error
from netcli.evaluation.classification import decide, probabilities, require_a_decision
from netcli.graph import Array
from netcli.model import PredictionProgram
from netcli.model.batch import batch_arrays
from netcli.model.index_errors import run_checked
from netcli.spec.sources import Source
from netcli.system.isolation import iterated_with_polars

FLOAT32_DIGITS = 7  # significant decimal digits

Columns = dict[str, Array]  # one entry per data row; text is `numpy.str_`


@dataclass(frozen=True)
class PredictionChunk:
    """The predictions for one chunk of rows, with the rows' id columns."""

    ids: Columns
    values: Columns
    warnings: list[str]

    @property
    def columns(self) -> Columns:
        """The ids, then the predictions. An id named like a prediction gets the suffix `_id`."""
        ids = {f"{name}_id" if name in self.values else name: x for name, x in self.ids.items()}
        return ids | self.values


def concatenate_chunks(chunks: Iterable[PredictionChunk]) -> Columns:
    """Concatenate the columns of all chunks."""
    parts = [chunk.columns for chunk in chunks]
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def flatten_columns(shaped: Columns) -> Columns:
    """Split each multidimensional column into the columns `NAME_0`, `NAME_1` and so on."""
    columns = {}
    for name, column in shaped.items():
        if column.ndim == 1:
            columns[name] = column
        else:
            columns |= {f"{name}_{i}": x for i, x in enumerate(column.reshape(len(column), -1).T)}
    return columns


class Predictor:
    """Computes the predictions, or else the named `outputs`. It compiles once for all sources."""

    def __init__(
        self, trained: TrainedModel, backend: Backend, outputs: Sequence[str] = ()
    ) -> None:
        self._encoding, self._backend = trained.model.encoding, backend
        self._predicting = trained.model.prediction_program(trained.batch_size, outputs)
        self._weights = trained.weights_for(self._predicting.program)
        self._has_run = False

    @property
    def targets(self) -> dict[str, Target]:
        """The targets, keyed by the name of their prediction column."""
        return {
            f"{prefix}prediction": x for prefix, x in _targets_by_prefix(self._predicting).items()
        }

    def predict(
        self, source: Source, threshold: float | None = None, history: bool = False
    ) -> Iterator[PredictionChunk]:
        """Yield the predictions for `source`, one chunk of rows at a time."""
        predicting, window = self._predicting, self._encoding.window
        if history and not window:
            raise input_error("--history is for a model that was trained on a `window`")
        require_a_decision(threshold, predicting.targets)
        has_warned = False
        for chunk in iterated_with_polars(stream_unlabelled, source, self._encoding, history):
            batches = zip(*map(self._run, _batches(chunk.split, predicting)), strict=True)
            raw_outputs = [np.concatenate(parts)[: len(chunk.split)] for parts in batches]
            values = decode_outputs(predicting, raw_outputs, threshold)
            ids = {name: np.array(texts, np.str_) for name, texts in chunk.ids.items()}
            if window and predicting.targets:
                ids, values = _expand_horizons(chunk, window.horizons, ids, values)
            warnings = chunk.warnings
            if not has_warned and not _are_finite([*raw_outputs, *values.values()]):
                warnings = [*warnings, f"some outputs are not finite: {NOT_FINITE_CAUSES}"]
                has_warned = True
            yield PredictionChunk(ids, values, warnings)

    @cached_property
    def _executable(self) -> Executable:
        """Compiled after the first rows are read, so that bad data fails before compilation."""
        return self._backend.compile([self._predicting.program])[0]

    def _run(self, batch: Arrays) -> list[Array]:
        program, arrays = self._predicting.program, {**self._weights, **batch}
        outputs = run_checked(self._executable, program, arrays, reuse_setup=self._has_run)
        self._has_run = True
        return outputs


def _are_finite(arrays: Sequence[Array]) -> bool:
    return all(np.isfinite(array).all() for array in arrays if array.dtype.kind == "f")


def _batches(split: Split, predicting: PredictionProgram) -> Iterator[dict[str, Array]]:
    for start in range(0, len(split), predicting.batch_size):
        arrays = batch_arrays(split, start, predicting.batch_size)
        yield {n: x.astype(np.float32) if x.dtype == np.uint8 else x for n, x in arrays.items()}


def _targets_by_prefix(predicting: PredictionProgram) -> dict[str, Target]:
    targets = predicting.targets
    return {f"{target.name}_" if len(targets) > 1 else "": target for target in targets}


def decode_outputs(
    predicting: PredictionProgram, raw_outputs: Sequence[Array], threshold: float | None
) -> Columns:
    """Decode raw outputs into columns of labels, probabilities and unscaled numbers."""
    if not predicting.targets:
        return dict(zip(predicting.names, raw_outputs, strict=True))
    columns: Columns = {}
    for (prefix, target), output in zip(
        _targets_by_prefix(predicting).items(), raw_outputs, strict=True
    ):
        decoded = _decode(target, output, threshold)
        columns |= {prefix + column_name: values for column_name, values in decoded.items()}
    return columns


def _decode(target: Target, output: Array, threshold: float | None) -> Columns:
    if isinstance(target, NumberTarget):
        values = output.astype(np.float64) * target.std + target.mean
        values = values.round(min(FLOAT32_DIGITS - math.floor(math.log10(target.std)), 300))
        return {"prediction": values[:, 0] if target.shape == (1,) else values}
    classes, decided = np.array(target.classes, np.str_), decide(target, output, threshold)
    if target.kind == "labels":
        labels = np.array([";".join(classes[present]) for present in decided], np.str_)
    else:
        labels = classes[decided]
    class_probabilities = np.moveaxis(probabilities(target, output).astype(np.float32), -1, 0)
    return {"prediction": labels} | {
        f"probability_{name}": probability
        for name, probability in zip(target.classes, class_probabilities, strict=True)
    }


def _expand_horizons(
    chunk: Chunk, horizons: Sequence[int], ids: Columns, values: Columns
) -> tuple[Columns, Columns]:
    """Return one row for each horizon of each window, labelled with the forecast time."""
    ids = {name: column.repeat(len(horizons)) for name, column in ids.items()}
    ids["origin"] = ids.pop("time")
    unknown = np.full(len(ids["origin"]), "", np.str_)
    ids["time"] = unknown if chunk.times is None else np.array(chunk.times, np.str_).ravel()
    ids["horizon"] = np.tile(horizons, len(chunk.split))
    return ids, {name: column.ravel() for name, column in values.items()}
