"""Inferring each target's task, and so its kind of `Target`."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from netcli.data.rows import Rows
from netcli.encoders import TARGETS, ClassTarget, MaskTarget, Target, Values
from netcli.encoders.codes import has_named_codes, has_padded_codes
from netcli.encoders.numeric import is_mostly_numbers, read_numbers
from netcli.encoders.spelling import are_truths, unquote
from netcli.encoders.targets.classes import is_distribution
from netcli.encoders.targets.labels import is_zero_or_one
from netcli.encoders.targets.number import quantity_encoder
from netcli.errors import Locate, Place, did_you_mean, input_error, listed, quoted
from netcli.readers.column import Column, parse_number
from netcli.readers.masks import MaskCells
from netcli.readers.names import match_names
from netcli.readers.places import JoinedName
from netcli.spec.data import DataSpec
from netcli.spec.sources import RandomSource

MAX_WHOLE_CLASSES = 20  # without `task`, more whole values than this mean regression
MAX_TEXT_CLASSES = 1_000  # without `task`, more labels than this must repeat
MIN_ROWS = 10  # in fewer, every row may have a class of its own
MIN_CLASS_ROWS = 5  # on average


def infer_targets(rows: Rows, data: DataSpec, locate: Locate) -> list[Target]:
    """Return each target with its kind and classes, from all its cells. It is yet to be fitted."""
    _require_known_names(rows, data, locate)
    targets = [
        _infer_target(name, values, data, rows.file) for name, values in rows.targets.items()
    ]
    if data.split == "stratified" and not any(isinstance(x, ClassTarget) for x in targets):
        raise input_error(
            "a stratified split needs classes, but no target is read as classes",
            locate("split"),
            help="use `split: random`, or set `task: classification`",
        )
    has_horizons = data.window is not None and len(data.window.horizon) > 1
    if has_horizons and (others := [target for target in targets if target.class_names]):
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
    """Return `targets`, where `label` is the positive class of each that has it."""
    if label is None:
        return tuple(targets)
    classes = [x for x in targets if isinstance(x, ClassTarget)]
    found = {x.name: index for x in classes if (index := x.index_of(label.strip())) >= 0}
    if not found:
        choices = [written for x in classes for written in x.classes]
        raise input_error(
            f"`positive` names a class, but no target has the class {quoted(label)}",
            place,
            label=f"the classes are {listed(map(quoted, choices), most=10)}" if choices else "",
            help=did_you_mean(label, choices) if choices else "remove `positive`",
        )
    return tuple(x.replace(positive=found[x.name]) if x.name in found else x for x in targets)


def holds_numbers(target: Column) -> bool:
    """Whether a target's cells are numbers, not labels such as `'1'`, `yes` or postcodes."""
    if not is_mostly_numbers(target) or are_truths(target.with_na_missing().factorize()[0]):
        return False
    texts, _ = (some := target.present_sample).factorize()
    are_quoted = all(x != unquote(x) and parse_number(unquote(x)).is_integer() for x in texts)
    are_codes = are_quoted or has_named_codes(target) or has_padded_codes(target)
    return not (are_codes and len(texts) <= max(MAX_WHOLE_CLASSES, len(some) / 2))


def is_discrete(numbers: np.ndarray) -> bool:
    """Whether a target takes a few whole values, as classes do, and not just for lack of rows."""
    distinct = np.unique(numbers := numbers[~np.isnan(numbers)])
    is_scattered = len(distinct) == len(numbers) >= MIN_ROWS and np.ptp(distinct) > len(distinct)
    return len(distinct) <= MAX_WHOLE_CLASSES and not (distinct % 1).any() and not is_scattered


def _infer_target(name: str, values: Values, data: DataSpec, file: str) -> Target:
    kinds = {kind.task: kind for kind in TARGETS.values()}
    if isinstance(values, np.ndarray):
        return kinds[data.task_of(name) or _array_task(values)].from_array(name, values, file)
    column, task = values[0], data.task_of(values[0].name)
    if isinstance(column.cells, MaskCells):
        if task not in (None, "classification"):
            message = f"masks hold classes, so their `task` cannot be {task}"
            raise input_error(message, Place(column.file), help="remove `task`")
        return MaskTarget.from_masks(name, column, data.missing)
    is_random = isinstance(data.train, RandomSource) and data.train.random.classes
    has_class_folders = Path(file).is_dir() and not isinstance(file, JoinedName)
    if task is None and (is_random or has_class_folders):  # whatever the folders' names
        task = "classification"
    is_quantity = task == "regression" or (
        task is None and len(column.present_sample.factorize()[0]) > MAX_WHOLE_CLASSES
    )
    if is_quantity and quantity_encoder(column):
        task = "regression"
    elif task == "regression" or (task is None and holds_numbers(column)):
        numbers = read_numbers(column, "; if the values are classes, set `task: classification`")
        distinct = np.unique(numbers[~np.isnan(numbers)])
        # A constant is one class, which `ClassTarget` refuses.
        is_number = len(distinct) > 1 and (task or data.window or not is_discrete(numbers))
        task = "regression" if is_number else "classification"
    horizons = len(data.window.horizon) if data.window else 1
    if task not in (None, "classification"):
        return kinds[task].from_columns(name, values, horizons)
    merges = data.categories.merge_spellings if data.categories else None
    target = ClassTarget.from_column(name, column, merges)
    if task is None and len(target.classes) > max(MAX_TEXT_CLASSES, len(column) / MIN_CLASS_ROWS):
        raise input_error(
            f"the target {quoted(column.name)} has {len(target.class_names):,} different values",
            Place(column.file),
            help="check `target`; if each value really is a class, set `task: classification`",
        )
    return target


def _array_task(array: np.ndarray) -> str:
    if array.ndim == 2 and is_distribution(array).all():
        return "classification"
    return "multilabel" if array.ndim == 2 and is_zero_or_one(array).all() else "regression"


def _require_known_names(rows: Rows, data: DataSpec, locate: Locate) -> None:
    if data.task and not rows.targets:
        raise input_error("`task` needs a `target`", locate("task"), help="remove `task`")
    names = [
        written
        for name, values in rows.targets.items()
        for written in ([column.name for column in values] if isinstance(values, list) else [name])
    ]
    for name in data.task if isinstance(data.task, dict) else ():
        if not match_names([name], names):
            raise input_error(
                f"{quoted(name)} is not a target",
                locate("task", name),
                label=f"the targets are {listed(map(quoted, names))}",
                help=did_you_mean(name, names),
            )
