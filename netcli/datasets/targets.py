"""The target: classes or a number."""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np

from netcli.datasets.column import Column, canonical, in_order, parse_number, quoted
from netcli.datasets.encoding import ClassTarget, NumberTarget
from netcli.datasets.numeric import (
    is_all_numbers,
    is_meant_as_numbers,
    mean_and_std,
    read_numbers,
    standardise,
    without_gaps,
)
from netcli.errors import Place, counted, did_you_mean, input_error, listed

MOST_WHOLE_CLASSES = 20  # without `task`, more whole values than this mean regression
MOST_TEXT_CLASSES = 1_000  # without `task`, more labels than this are refused


def find_classes(column: Column, task: str | None) -> tuple[str, ...] | None:
    """The target's classes, as first written, or None for regression."""
    if task == "classification":
        column = without_gaps(column) if is_all_numbers(column) else column
    elif task == "regression" or is_meant_as_numbers(column):
        numbers = read_numbers(column, "; if the values are classes, set `task: classification`")
        values = np.unique(numbers[~np.isnan(numbers)])
        is_discrete = len(values) <= MOST_WHOLE_CLASSES and not (values % 1).any()
        if len(values) > 1 and (task == "regression" or not is_discrete):
            return None
        column = without_gaps(column)

    spellings: dict[str, str] = {}
    for label in filter(None, dict.fromkeys(column.texts())):
        spellings.setdefault(canonical(label), label)
    classes = in_order(spellings.values())
    if len(classes) < 2:
        found = f"only the value {quoted(classes[0])}" if classes else "no values"
        raise input_error(
            f"the target {quoted(column.name)} has {found}, so there is nothing to learn",
            Place(column.file),
            help="check that `target` names the right column",
        )
    if task is None and len(classes) > MOST_TEXT_CLASSES:
        raise input_error(
            f"the target {quoted(column.name)} has {len(classes):,} different values",
            Place(column.file),
            help="check `target`; if each value really is a class, set `task: classification`",
        )
    return classes


def labelled_rows(column: Column, classes: Sequence[str] | None) -> np.ndarray:
    """The indices of the rows that have a target."""
    if not any(math.isnan(parse_number(label)) for label in classes or ()):
        column = without_gaps(column)
    if column.missing.all():
        raise input_error(f"no row has a value for {quoted(column.name)}", Place(column.file))
    return np.flatnonzero(~column.missing)


def class_indices(column: Column, classes: Sequence[str]) -> np.ndarray:
    """Each row's place in `classes`."""
    known = {canonical(label): index for index, label in enumerate(classes)}
    labels = column.texts()
    counts = Counter(labels)
    indices = {label: known.get(canonical(label)) for label in counts}
    if unseen := [label for label, index in indices.items() if index is None]:
        found = (f"{quoted(label)} ({counted(counts[label], 'row')})" for label in unseen)
        nearest = did_you_mean(unseen[0], classes)
        raise input_error(
            f"training never saw the {'label' if len(unseen) == 1 else 'labels'} "
            f"{listed(found, most=5)}; it saw {listed(map(quoted, classes), most=10)}",
            column.place(labels.index(unseen[0])),
            help=f"{nearest} Rename labels with the source's `labels` option, as in "
            f"`{{path: FILE, labels: {{OLD: NEW}}}}`".lstrip(),
        )
    return np.array([indices[label] for label in labels], dtype=np.int32)


def fit_target(column: Column, classes: tuple[str, ...] | None) -> ClassTarget | NumberTarget:
    """The encoding of the training rows' targets."""
    if classes is None:
        mean, std = mean_and_std(column.numbers)
        return NumberTarget(name=column.name, mean=mean, std=std)
    frequencies = np.bincount(class_indices(column, classes)) / len(column)
    return ClassTarget(name=column.name, classes=classes, frequencies=tuple(frequencies.tolist()))


def encode_target(column: Column, target: ClassTarget | NumberTarget) -> np.ndarray:
    if isinstance(target, ClassTarget):
        return class_indices(column, target.classes)
    return standardise(read_numbers(column), target.mean, target.std).reshape(-1, 1)
