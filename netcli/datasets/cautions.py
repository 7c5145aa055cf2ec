"""Warnings about data that can be used, but may not be what the user meant."""

import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from netcli.datasets.column import Column, quoted
from netcli.datasets.columns.cautions import (
    about_clipping,
    about_columns,
    about_lookalikes,
    about_new_cells,
    about_thousands,
)
from netcli.datasets.encoding import ClassTarget, Encoding, NumberTarget, TensorInput
from netcli.datasets.inputs import fitted_columns
from netcli.datasets.numeric import GAP_MARKERS
from netcli.datasets.reading.rows import Rows, take_cells
from netcli.datasets.tally import Tally
from netcli.datasets.targets import class_counts, encode_target, has_target, usual_moments
from netcli.datasets.tensors import blurred_columns
from netcli.errors import counted, listed
from netcli.spec.data import DataSpec

MAX_CHANNELS = 4  # red, green, blue and alpha
MIN_USUAL_SHARE = 0.2  # of a target's deviation, that is left without its extremes


def about_unlabelled(rows: Rows, is_labelled: np.ndarray) -> str:
    lines = rows.lines[~is_labelled]
    where = f" (line {listed(map(str, lines), most=5)})" if lines.any() else ""
    lack = "no target" if len(rows.targets) == 1 else "a target missing"
    return f"{Path(rows.file).name}: left out {counted(len(lines), 'row')} with {lack}{where}"


def about_training(
    rows: Rows, training: np.ndarray, encoding: Encoding, data: DataSpec
) -> Iterator[str]:
    for target in encoding.targets:
        cells = rows.targets[target.name]
        present = np.flatnonzero(has_target(cells, target, rows.file))
        if isinstance(target, ClassTarget):
            values = encode_target(take_cells(cells, present), target, rows.file)
            yield from _about_classes(target, values, np.isin(present, training, kind="table"))
        elif isinstance(target, NumberTarget) and isinstance(cells, list):
            is_guessed = data.task_of(target.name) is None and data.window is None
            yield from _about_regression(cells[0].take(present), is_guessed)
    for name, fitted in encoding.inputs.items():
        if isinstance(fitted, TensorInput):
            yield from _about_rounding(name, rows)
            yield from _about_channels(rows, fitted.shape)
    yield from about_columns(rows, training, encoding, data)
    yield from map(str, about_clipping(rows, encoding))


def about_new_rows(rows: Rows, encoding: Encoding) -> Iterator[str]:
    return map(str, tally_new_rows(rows, encoding))


def tally_new_rows(rows: Rows, encoding: Encoding) -> Iterator[Tally]:
    """How rows from another source differ from the training rows."""
    file = Path(rows.file).name
    for name, tensor in encoding.inputs.items():
        cells = rows.inputs[name]
        was_bytes = isinstance(tensor, TensorInput) and tensor.dtype == "uint8"
        if isinstance(cells, np.ndarray) and (cells.dtype == np.uint8) != was_bytes:
            yield Tally(
                f"{file} holds {cells.dtype.name}, unlike the training data; "
                "check that both are on the same scale"
            )
    for column, fitted in fitted_columns(rows, encoding):
        yield from about_new_cells(column, fitted)
    yield from about_clipping(rows, encoding)


def about_reused_rows(split: str, file: str) -> str:
    return (
        f"{Path(file).name} holds the training rows, so the {split} scores say nothing about "
        f"new data; hold rows out with a fraction, as in `{split}: 0.2`"
    )


def about_changed_rows(split: str, file: str) -> str:
    return (
        f"{Path(file).name} has changed since training, so these are not the {split} rows "
        "that the run scored"
    )


def _about_classes(target: ClassTarget, values: np.ndarray, trains: np.ndarray) -> Iterator[str]:
    sizes, trained = class_counts(values, target), class_counts(values[trains], target)
    if absent := [quoted(target.classes[index]) for index in np.flatnonzero(trained == 0)]:
        yield (
            f"no training row has {listed(absent, 'or', most=5)} as its {quoted(target.name)}, so "
            "the model cannot learn to predict that"
        )
    is_lone = (sizes == 1) & (trained == 1)
    if lone := [quoted(target.classes[index]) for index in np.flatnonzero(is_lone)]:
        subject = "class {} has" if len(lone) == 1 else "classes {} each have"
        yield f"the {subject.format(listed(lone, most=5))} only one row, which is kept for training"
    for label in target.classes:
        if label.lower() in GAP_MARKERS - {"none"}:
            yield f"{quoted(label)} is read as a class; if it is a gap, list it under `missing`"
    yield from about_lookalikes(target.name, target.classes)


def _about_regression(target: Column, is_guessed: bool) -> Iterator[str]:
    others, last = target.numbers[:-1], target.numbers[-1]
    if target.lines.any() and len(others) > 3 and last and math.isclose(others.sum(), last):
        yield f"line {target.lines[-1]} holds the sum of those above; remove it if it is a total"
    yield from about_thousands(target)
    yield from _about_outliers(target)
    values = np.unique(target.numbers)
    first = int(values[0])
    if is_guessed and first in (0, 1) and np.array_equal(values, first + np.arange(len(values))):
        yield (
            f"the target {quoted(target.name)} takes each whole value from {first} to "
            f"{values[-1]:.0f} and is read as a number; for classes, set `task: classification`"
        )


def _about_outliers(target: Column) -> Iterator[str]:
    numbers = target.numbers
    if (usual := usual_moments(numbers)) and usual[1] < MIN_USUAL_SHARE * numbers.std():
        farthest = target.take(np.abs(numbers - usual[0]).argmax(keepdims=True))
        where = f" on line {farthest.lines[0]}" if farthest.lines[0] else ""
        yield (
            f"the target {quoted(target.name)} has outliers, such as {quoted(farthest.texts()[0])}"
            f"{where}, that would rule a squared error; correct them, or set `loss: huber`"
        )


def _about_rounding(name: str, rows: Rows) -> Iterator[str]:
    cells = rows.inputs[name]
    hint = "subtract the mean and divide by the deviation before saving"
    if isinstance(cells, list):
        names = [quoted(c.name) for c in cells if blurred_columns(c.numbers[:, np.newaxis])]
        hint += ", or remove `shape` to have that done for you"
    elif rows.layout and not rows.layout.header:
        names = [f"column {rows.layout.inputs[name][i]}" for i in blurred_columns(cells)]
    else:
        names = [f"`{name}[..., {i}]`" for i in blurred_columns(cells)]
    if names:
        yield (
            f"{Path(rows.file).name}: tensors are stored as float32, which rounds away variation "
            f"in {listed(names, most=3)}; {hint}"
        )


def _about_channels(rows: Rows, shape: tuple[int, ...]) -> Iterator[str]:
    if len(shape) != 3 or not shape[0] <= MAX_CHANNELS < min(shape[1:]):
        return
    channels, height, width = shape
    if channels == 1:
        hint = f"set `shape: [{height}, {width}, 1]`"
    else:
        hint = "reorder them before saving, as with `x.transpose(0, 2, 3, 1)`"
    yield (
        f"{Path(rows.file).name}: netcli reads images as height, width, channels, so rows of shape "
        f"{list(shape)} have {width:,} channels; if their channels come first, {hint}"
    )
