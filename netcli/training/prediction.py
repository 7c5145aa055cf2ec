"""A saved model's answers for new rows, in the user's own labels and units."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from netcli.backends import Backend
from netcli.datasets import Chunk, NumberTarget, Split, Target, stream_unlabelled
from netcli.errors import input_error
from netcli.graph import Array
from netcli.model import Predicting
from netcli.model.batch import batch_arrays
from netcli.spec.sources import Source
from netcli.training.classification import decide, probabilities, require_a_decision
from netcli.training.faults import outputs_of
from netcli.training.trained import NOT_FINITE_CAUSES, Trained

DIGITS = 7  # that float32 holds

Columns = dict[str, Array]  # each with a row for each row of the data; text is `numpy.str_`


@dataclass(frozen=True)
class Answers:
    ids: Columns
    values: Columns
    warnings: list[str]


def predict(
    trained: Trained,
    source: Source,
    backend: Backend,
    outputs: Sequence[str] = (),
    threshold: float | None = None,
    history: bool = False,
) -> Iterator[Answers]:
    """For one stretch of the rows after another: the predictions, or else the named `outputs`."""
    encoding = trained.model.encoding
    if history and not encoding.window:
        raise input_error("--history is for a model that was trained on a `window`")
    predicting = trained.model.predicting(trained.batch_size, outputs)
    require_a_decision(threshold, predicting.targets)
    weights = trained.weights_for(predicting.program)
    executable, has_warned = None, False
    for chunk in stream_unlabelled(source, encoding, history):
        # After the first rows are read, so that a mistake in the data costs no compiling.
        executable = executable or backend.compile([predicting.program])[0]
        batches = [
            outputs_of(executable, predicting.program, weights | batch, is_steady=number > 0)
            for number, batch in enumerate(_batches(chunk.split, predicting))
        ]
        found = [np.concatenate(parts)[: len(chunk.split)] for parts in zip(*batches, strict=True)]
        values = in_the_users_terms(predicting, found, threshold)
        ids = {name: np.array(texts, np.str_) for name, texts in chunk.ids.items()}
        if encoding.window and predicting.targets:
            ids, values = _by_horizon(chunk, encoding.window.horizons, ids, values)
        warnings = chunk.warnings
        if not has_warned and not _are_finite([*found, *values.values()]):
            warnings = [*warnings, f"some outputs are not finite: {NOT_FINITE_CAUSES}"]
            has_warned = True
        yield Answers(ids, values, warnings)


def _are_finite(arrays: Sequence[Array]) -> bool:
    return all(np.isfinite(array).all() for array in arrays if array.dtype.kind == "f")


def _batches(split: Split, predicting: Predicting) -> Iterator[dict[str, Array]]:
    for start in range(0, len(split), predicting.batch_size):
        arrays = batch_arrays(split, start, predicting.batch_size)
        yield {n: x.astype(np.float32) if x.dtype == np.uint8 else x for n, x in arrays.items()}


def in_the_users_terms(
    predicting: Predicting, found: Sequence[Array], threshold: float | None
) -> Columns:
    if not predicting.targets:
        return dict(zip(predicting.names, found, strict=True))
    columns: Columns = {}
    for name, target, output in zip(predicting.names, predicting.targets, found, strict=True):
        prefix = f"{name}_" if len(found) > 1 else ""
        own = _decoded(target, output, threshold)
        columns |= {prefix + heading: values for heading, values in own.items()}
    return columns


def _decoded(target: Target, output: Array, threshold: float | None) -> Columns:
    if isinstance(target, NumberTarget):
        values = output.astype(np.float64) * target.std + target.mean
        values = values.round(min(DIGITS - math.floor(math.log10(target.std)), 300))
        return {"prediction": values[:, 0] if target.shape == (1,) else values}
    classes, decided = np.array(target.classes, np.str_), decide(target, output, threshold)
    if target.kind == "labels":
        labels = np.array([";".join(classes[present]) for present in decided], np.str_)
    else:
        labels = classes[decided]
    shares = np.moveaxis(probabilities(target, output).astype(np.float32), -1, 0)
    return {"prediction": labels} | {
        f"probability_{name}": share for name, share in zip(target.classes, shares, strict=True)
    }


def _by_horizon(
    chunk: Chunk, horizons: Sequence[int], ids: Columns, values: Columns
) -> tuple[Columns, Columns]:
    """A row for each horizon of each window, at the time that it aims at."""
    ids = {name: column.repeat(len(horizons)) for name, column in ids.items()}
    ids["origin"] = ids.pop("time")
    unknown = np.full(len(ids["origin"]), "", np.str_)
    ids["time"] = unknown if chunk.times is None else np.array(chunk.times, np.str_).ravel()
    ids["horizon"] = np.tile(horizons, len(chunk.split))
    return ids, {name: column.ravel() for name, column in values.items()}
