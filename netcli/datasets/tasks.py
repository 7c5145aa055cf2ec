"""What kind of target each is: classes, a number or labels."""

from collections.abc import Sequence

import numpy as np

from netcli.datasets.column import Column, canonical, in_order, quoted
from netcli.datasets.encoding import ClassTarget, LabelsTarget, NumberTarget, Target
from netcli.datasets.numeric import is_all_numbers, is_meant_as_numbers, read_numbers, without_gaps
from netcli.datasets.reading.layout import Locate
from netcli.datasets.reading.rows import Rows
from netcli.datasets.targets import is_distribution, is_zero_or_one
from netcli.errors import Place, did_you_mean, input_error, listed
from netcli.spec.data import DataSpec, Task
from netcli.spec.sources import RandomSource

MAX_WHOLE_CLASSES = 20  # without `task`, more whole values than this mean regression
MAX_TEXT_CLASSES = 1_000  # without `task`, more labels than this are refused
MAX_INDEXED_CLASSES = 1_000_000


def infer_targets(rows: Rows, data: DataSpec, locate: Locate) -> list[Target]:
    """Each target's kind and classes, from all its cells. Its statistics are yet to be fitted."""
    _require_known_names(rows, data, locate)
    targets = [
        _of_columns(name, cells, data)
        if isinstance(cells, list)
        else _of_array(name, cells, data.task_of(name), rows.file)
        for name, cells in rows.targets.items()
    ]
    if data.split == "stratified" and not any(target.kind == "classes" for target in targets):
        raise input_error(
            "a stratified split needs classes, but no target is read as classes",
            locate("split"),
            help="use `split: random`, or set `task: classification`",
        )
    is_sequence = data.window is not None and len(data.window.horizon) > 1
    if is_sequence and (others := [target for target in targets if target.kind != "number"]):
        raise input_error(
            f"several horizons need a number to predict, but {quoted(others[0].name)} is read as "
            f"{others[0].kind}",
            locate("window", "horizon"),
            help="give one horizon",
        )
    return targets


def with_positive(
    targets: Sequence[Target], label: str | None, place: Place | None
) -> tuple[Target, ...]:
    """`targets`, where `label` is the positive class of each that has it."""
    if label is None:
        return tuple(targets)
    wanted = canonical(label.strip())
    classes = {t.name: t.classes for t in targets if isinstance(t, ClassTarget)}
    found = {
        name: index
        for name, labels in classes.items()
        for index, written in enumerate(labels)
        if canonical(written) == wanted
    }
    if not found:
        choices = [written for labels in classes.values() for written in labels]
        raise input_error(
            f"`positive` names a class, but no target has the class {quoted(label)}",
            place,
            label=f"the classes are {listed(map(quoted, choices), most=10)}" if choices else "",
            help=did_you_mean(label, choices) if choices else "remove `positive`",
        )
    return tuple(
        target.model_copy(update={"positive": found[target.name]})
        if target.name in found
        else target
        for target in targets
    )


def _require_known_names(rows: Rows, data: DataSpec, locate: Locate) -> None:
    if data.task and not rows.targets:
        raise input_error("`task` needs a `target`", locate("task"), help="remove `task`")
    names = [
        written
        for name, cells in rows.targets.items()
        for written in ([column.name for column in cells] if isinstance(cells, list) else [name])
    ]
    for name in data.task if isinstance(data.task, dict) else ():
        if name not in names:
            raise input_error(
                f"{quoted(name)} is not a target",
                locate("task", name),
                label=f"the targets are {listed(map(quoted, names))}",
                help=did_you_mean(name, names),
            )


def _of_columns(name: str, columns: list[Column], data: DataSpec) -> Target:
    column = columns[0]
    task = data.task_of(column.name)
    if task == "multilabel":
        return LabelsTarget(name=name, classes=tuple(c.name for c in columns), frequencies=())
    if isinstance(data.train, RandomSource) and data.train.random.classes:
        task = task or "classification"
    if data.window and is_meant_as_numbers(column):
        task = task or "regression"
    if classes := _find_classes(column, task):
        return ClassTarget(name=name, classes=classes, frequencies=())
    shape = (len(data.window.horizon) if data.window else 1,)
    return NumberTarget(name=name, mean=0, std=1, shape=shape)


def _of_array(name: str, array: np.ndarray, task: Task | None, file: str) -> Target:
    is_matrix = array.ndim == 2
    if task is None and is_matrix and is_distribution(array).all():
        task = "classification"
    elif task is None and is_matrix and is_zero_or_one(array).all():
        task = "multilabel"
    shape = array.shape[1:]
    if task in (None, "regression"):
        return NumberTarget(name=name, mean=0, std=1, shape=shape)
    is_dense = is_matrix and (array.dtype.kind == "f" or is_distribution(array).all())
    if task == "classification" and not is_dense and array.dtype.kind in "biu":
        if array.max() >= MAX_INDEXED_CLASSES:
            message = f"{quoted(name)} holds the class {array.max():,}"
            hint = f"number the classes from 0, below {MAX_INDEXED_CLASSES:,}"
            raise input_error(message, Place(file), help=hint)
        classes = tuple(map(str, range(max(int(array.max()), 1) + 1)))
        return ClassTarget(name=name, classes=classes, frequencies=(), shape=shape)
    if not is_matrix:
        raise input_error(
            f"{task} needs a value or a vector a row, but {quoted(name)} has shape {array.shape}",
            Place(file),
            help="set `task: regression`, or save class indices as integers",
        )
    classes = tuple(map(str, range(array.shape[1])))
    if task == "multilabel":
        return LabelsTarget(name=name, classes=classes, frequencies=())
    return ClassTarget(name=name, classes=classes, frequencies=(), dense=True, shape=shape)


def _in_order_of_use(column: Column) -> list[str]:
    texts, codes = column.coded()
    firsts = np.full(len(texts), len(codes))
    np.minimum.at(firsts, codes, np.arange(len(codes)))
    return [texts[index] for index in firsts.argsort().tolist()]


def _find_classes(column: Column, task: Task | None) -> tuple[str, ...] | None:
    """The target's classes, as first written, or None for regression."""
    if task == "classification":
        column = without_gaps(column) if is_all_numbers(column) else column
    elif task == "regression" or is_meant_as_numbers(column):
        numbers = read_numbers(column, "; if the values are classes, set `task: classification`")
        values = np.unique(numbers[~np.isnan(numbers)])
        is_discrete = len(values) <= MAX_WHOLE_CLASSES and not (values % 1).any()
        if len(values) > 1 and (task == "regression" or not is_discrete):
            return None
        column = without_gaps(column)

    spellings: dict[str, str] = {}
    for label in filter(None, _in_order_of_use(column)):
        spellings.setdefault(canonical(label), label)
    classes = in_order(spellings.values())
    if len(classes) < 2:
        found = f"only the value {quoted(classes[0])}" if classes else "no values"
        raise input_error(
            f"the target {quoted(column.name)} has {found}, so there is nothing to learn",
            Place(column.file),
            help="check that `target` names the right column",
        )
    if task is None and len(classes) > MAX_TEXT_CLASSES:
        raise input_error(
            f"the target {quoted(column.name)} has {len(classes):,} different values",
            Place(column.file),
            help="check `target`; if each value really is a class, set `task: classification`",
        )
    return classes
