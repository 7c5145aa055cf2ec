"""The fast path from an array to its predictions: one compiled call that also checks and decodes.

It gives what `Predictor` gives, without the fraction of a millisecond that reading a source takes.
"""

import functools
import math
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from netcli import ops
from netcli.backends import Backend
from netcli.checkpoints.trained import TrainedModel
from netcli.data import kind_of
from netcli.data.profiles import MAX_SAMPLE, Cells
from netcli.data.sources.stored_selector import StoredSelector
from netcli.encoders import ClassTarget, TensorInput
from netcli.errors import InputError
from netcli.graph import Array, DType, Node, Program, Shape, variable
from netcli.inference.batch_sizes import BatchSizes
from netcli.inference.labels import typed_labels, with_typed_labels
from netcli.inference.outputs import NOT_FINITE, Columns, Decoder, are_finite
from netcli.inference.screening import SETTINGS, is_not_finite, min_distance, screen
from netcli.model.batch import seed_arrays
from netcli.model.index_errors import CheckedProgram
from netcli.spec.sources import InMemory, MemorySource

MIN_UNCOPIED_BYTES = 1 << 15  # a smaller batch is copied sooner than its address is looked up


class _Batches(NamedTuple):
    """A compiled program with its arrays."""

    program: CheckedProgram
    arrays: dict[str, Array]
    rows: Array


class _Call(NamedTuple):
    """How to predict an array of one shape and dtype."""

    batches: _Batches
    distance: float


class ArrayPredictor:
    """Predicts with a model whose one input is a tensor."""

    def __init__(self, trained: TrainedModel, backend: Backend) -> None:
        self._trained, self._backend = trained, backend
        self._preprocessor = preprocessor = trained.model.preprocessor
        ((name, self._input),) = preprocessor.inputs.items()
        self._variable = f"batch/inputs/{name}"
        one_row = np.zeros((1, *self._input.row_shape), np.float32)
        cells = Cells.of_tensor(name, preprocessor.columns_of(name), one_row, np.arange(1))
        self._profiles = [preprocessor.profiles.get(each.name) for each in cells]
        self._sizes = BatchSizes(trained, has_lone_rows=True)
        self._decoder = Decoder(self._sizes.usual.names, self._sizes.usual.targets)
        targets = self._decoder.targets
        # The columns of one class a row are compiled. Any other target decodes itself.
        self._classes = next((x for x in targets if type(x) is ClassTarget), None)
        if len(targets) > 1 or (targets and targets[0].leading_shape):
            self._classes = None
        names = self._classes.classes if self._classes else ()
        self._labels = typed_labels(np.array(names, np.str_), names)
        self._columns = [f"probability_{name}" for name in names]
        self._batches = functools.cache(self._compile)
        self._call = functools.lru_cache(MAX_SAMPLE)(self._plan_call)

    @staticmethod
    def suits(trained: TrainedModel) -> bool:
        preprocessor = trained.model.preprocessor
        fitted, *others = preprocessor.inputs.values()
        is_plain = not (others or preprocessor.window or trained.checkpoint.config.pretrained)
        return is_plain and type(fitted) is TensorInput and not fitted.standardiser

    def predict(self, x: Array) -> tuple[Columns, list[str]] | None:
        """Return the columns and the warnings, or None if `x` needs more than a cast to be read."""
        if not (call := self._call(x.shape, x.dtype)):
            return None
        rows, size = x, len(call.batches.rows)
        if x.dtype != np.float32 or x.shape[1:] != self._input.row_shape:
            with np.errstate(over="ignore"):  # which the screen then finds
                rows = self._input.transform(x, "")
        if len(rows) == size:
            alarms, *outputs = self._run(call.batches, rows, size, call.distance)
        else:
            parts = [
                self._run(call.batches, rows[at : at + size], at + size, math.inf)
                for at in range(0, len(rows) - size, size)
            ]
            parts.append(
                self._run(call.batches, rows[len(parts) * size :], len(rows), call.distance)
            )
            alarms, *outputs = (
                np.concatenate(each)[: len(rows)] for each in zip(*parts, strict=True)
            )
        columns = self._decode(outputs)
        if self._classes and not any(alarms.tobytes()):  # which is faster than `alarms.any()`
            return columns, []
        are_rows_unusual, *are_logits_infinite = map(np.any, alarms.T)
        is_finite = not any(are_logits_infinite) and are_finite(columns.values())
        warnings = self._warnings(x) if are_rows_unusual else []
        return columns, warnings + [NOT_FINITE] * (not is_finite)

    def _decode(self, outputs: list[Array]) -> Columns:
        if not self._classes:
            return with_typed_labels(self._decoder.columns(outputs), self._decoder.by_column)
        columns = {"prediction": self._labels.take(outputs[0])}
        columns.update(zip(self._columns, outputs[1].T))  # noqa: B905 (`strict` takes longer)
        return columns

    def _warnings(self, x: Array) -> list[str]:
        """Read `x` as any source is read, which raises if it holds a value that is not finite."""
        source = MemorySource(path=Path("<data>"), content=InMemory(array=np.ascontiguousarray(x)))
        *_, last = kind_of(self._preprocessor).chunks(source, self._preprocessor, False)
        return last.warnings

    def _run(self, batches: _Batches, rows: Array, total: int, distance: float) -> list[Array]:
        program, arrays, buffer = batches
        arrays["screen/settings"][:] = len(rows), total, distance
        if len(rows) < len(buffer):
            buffer[...] = rows.take(np.arange(len(buffer)), 0, mode="wrap")
        elif (
            rows.nbytes < MIN_UNCOPIED_BYTES or rows.dtype != buffer.dtype or not rows.flags.carray
        ):
            buffer[...] = rows
        else:
            return program.run(arrays | {self._variable: rows})
        return program.run(arrays)

    def _plan_call(self, shape: Shape, dtype: DType) -> _Call | None:
        is_bytes = getattr(self._input, "dtype", "") == "uint8"
        if dtype not in ((np.uint8,) if is_bytes else (np.float32, np.float64)) or len(shape) < 2:
            return None
        if not 0 < shape[0] <= MAX_SAMPLE:
            return None
        with suppress(InputError):  # the reader says what is wrong
            if StoredSelector(self._preprocessor, False).reads_whole(shape):
                self._input.transform(np.zeros((1, *shape[1:]), dtype), "")
                distance = min_distance(filter(None, self._profiles), shape[0])
                return _Call(self._batches(self._sizes.for_rows(shape[0])), distance)
        return None

    def _compile(self, size: int) -> _Batches:
        network = self._sizes.program(size).program
        rows = variable(self._variable, (size, *self._input.row_shape), np.float32)
        alarm, counts = screen(rows, self._profiles)
        alarms, outputs = [alarm], list(network.outputs)
        if self._classes:
            alarms.append(is_not_finite(outputs[0]))
            outputs = _decoded(self._classes, outputs[0])
        program = Program([ops.stack(alarms)[None], *outputs], counts, network.invariant)
        arrays = self._trained.weights_for(network) | seed_arrays(0, 0)
        for x in (rows, SETTINGS, *counts):
            arrays[x.attributes["name"]] = self._backend.store(np.zeros(x.shape, x.dtype))
        return _Batches(CheckedProgram(program, self._backend), arrays, arrays[self._variable])


def _decoded(target: ClassTarget, outputs: Node) -> list[Node]:
    """Return each row's class and its probabilities, as `ClassTarget.decode` does."""
    logits, chosen = target.logits_and_class_graph(outputs)
    probabilities = ops.astype(ops.softmax(ops.astype(logits, np.float64)), np.float32)
    return [chosen, probabilities]
