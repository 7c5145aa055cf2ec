"""Fitting and encoding a target: classes, a number or labels."""

import math
from collections.abc import Sequence

import numpy as np

from netcli.datasets.column import Column, canonical, parse_number, quoted
from netcli.datasets.columns.booleans import in_trained_case, read_truths
from netcli.datasets.columns.sampling import LARGE_SAMPLE, sample
from netcli.datasets.encoding import ClassTarget, LabelsTarget, NumberTarget, Target, rarest
from netcli.datasets.numeric import mean_and_std, read_numbers, standardise, without_gaps
from netcli.datasets.reading.rows import Cells, take_cells
from netcli.errors import Place, counted, did_you_mean, input_error, listed

MIN_COUNT = 0.5  # what training never saw counts as half a row, so that its logarithm is finite
SUM_TOLERANCE = 1e-3  # of a distribution that was rounded
MIN_ROWS_TO_JUDGE = 20
EXTREME_SHARE = 0.01  # of a target's values, at each end
CRUSHED = 0.01  # as a share of the deviation with the extremes
LARGEST_SCORE = 1e9  # whose square, even in a gradient's own square, float32 still holds


def has_target(cells: Cells, target: Target, file: str) -> np.ndarray:
    """Whether each row has a value."""
    if isinstance(cells, np.ndarray):
        return np.ones(len(cells), dtype=bool)
    classes = target.classes if isinstance(target, ClassTarget) else ()
    if not any(math.isnan(parse_number(label)) for label in classes):
        cells = [without_gaps(column) for column in cells]
    is_present = ~np.array([column.missing for column in cells]).any(axis=0)
    if not is_present.any():
        raise input_error(f"no row has a value for {quoted(target.name)}", Place(file))
    return np.asarray(is_present)


def fit_target(cells: Cells, training: np.ndarray, target: Target, file: str) -> Target:
    """`target`, with the statistics of the `training` rows."""
    is_present = has_target(cells, target, file)
    training = training[is_present[training]]
    if not len(training):
        raise input_error(f"no training row has a value for {quoted(target.name)}", Place(file))
    if isinstance(target, NumberTarget):
        mean, std = _fitted_moments(take_cells(cells, training))
        return target.model_copy(update={"mean": mean, "std": std})
    values = encode_with_gaps(cells, is_present, target, file)[training]
    if isinstance(target, LabelsTarget):
        ones = values.sum(axis=0, dtype=np.float64).clip(MIN_COUNT, len(values) - MIN_COUNT)
        return target.model_copy(update={"frequencies": tuple((ones / len(values)).tolist())})
    shares = class_shares(class_counts(values, target))
    return target.model_copy(update={"frequencies": shares, "positive": rarest(shares)})


def encode_target(cells: Cells, target: Target, file: str) -> np.ndarray:
    """One encoded row for each row of `cells`, none of which may lack its value."""
    if isinstance(cells, np.ndarray):
        return _encode_array(cells, target, file)
    if isinstance(target, LabelsTarget):
        hint = "rename it with the source's `labels` option"
        return np.column_stack([read_truths(column, "label", hint) for column in cells])
    if isinstance(target, NumberTarget):
        return standardise(_numbers(cells), target.mean, target.std).reshape(-1, 1)
    indices = class_indices(cells[0], target.classes)
    if target.dense:
        return np.asarray(indices[:, np.newaxis] == np.arange(len(target.classes)), np.float32)
    return indices


def encode_with_gaps(cells: Cells, is_present: np.ndarray, target: Target, file: str) -> np.ndarray:
    """Every row's target. A missing one is the best blind guess: the commonest class, or zero."""
    present = encode_target(take_cells(cells, np.flatnonzero(is_present)), target, file)
    guess = np.argmax(target.frequencies or 0) if isinstance(target, ClassTarget) else 0
    values = np.full((len(is_present), *present.shape[1:]), guess, present.dtype)
    values[is_present] = present
    return values


def usual_moments(numbers: np.ndarray) -> tuple[float, float] | None:
    """The mean and deviation without the extremes, unless too little is left to have any."""
    ordered = np.sort(numbers[sample(len(numbers), LARGE_SAMPLE)])
    ends = math.ceil(EXTREME_SHARE * len(ordered))
    if len(ordered) < MIN_ROWS_TO_JUDGE or ordered[ends] == ordered[-ends - 1]:
        return None
    return mean_and_std(ordered[ends:-ends])


def class_counts(values: np.ndarray, target: ClassTarget) -> np.ndarray:
    if target.dense:
        return np.asarray(values.sum(axis=0, dtype=np.float64))
    return np.bincount(values.ravel(), minlength=len(target.classes))


def class_shares(counts: np.ndarray) -> tuple[float, ...]:
    counts = np.where(counts > 0, counts, MIN_COUNT)
    return tuple((counts / counts.sum()).tolist())


def class_indices(column: Column, classes: Sequence[str]) -> np.ndarray:
    """Each row's place in `classes`."""
    known = {canonical(label): index for index, label in enumerate(classes)}
    labels, codes = column.coded()
    labels = in_trained_case(labels, classes)
    indices = np.array([known.get(canonical(label), -1) for label in labels], dtype=np.int32)
    if unseen := list(dict.fromkeys(codes[(indices < 0)[codes]].tolist())):
        counts = np.bincount(codes)
        found = (f"{quoted(labels[at])} ({counted(int(counts[at]), 'row')})" for at in unseen)
        nearest = did_you_mean(labels[unseen[0]], classes)
        raise input_error(
            f"training never saw the {'label' if len(unseen) == 1 else 'labels'} "
            f"{listed(found, most=5)}; it saw {listed(map(quoted, classes), most=10)}",
            column.place(int((codes == unseen[0]).argmax())),
            help=f"{nearest} Rename labels with the source's `labels` option, as in "
            f"`{{path: FILE, labels: {{OLD: NEW}}}}`".lstrip(),
        )
    return np.asarray(indices[codes])


def is_distribution(matrix: np.ndarray) -> np.ndarray:
    totals = matrix.sum(axis=1, dtype=np.float64)
    return np.asarray((matrix >= 0).all(axis=1) & (np.abs(totals - 1) <= SUM_TOLERANCE))


def is_zero_or_one(matrix: np.ndarray) -> np.ndarray:
    return np.asarray(((matrix == 0) | (matrix == 1)).all(axis=1))


def _numbers(cells: Cells) -> np.ndarray:
    return cells.astype(np.float64) if isinstance(cells, np.ndarray) else read_numbers(cells[0])


def _encode_array(array: np.ndarray, target: Target, file: str) -> np.ndarray:
    require_shape(array.shape[1:], target, file)
    if isinstance(target, NumberTarget):
        return np.ascontiguousarray(standardise(_numbers(array), target.mean, target.std))
    has_indices = isinstance(target, ClassTarget) and not target.dense
    if has_indices:
        is_class = np.isin(array, np.arange(len(target.classes)))
        is_valid = is_class.reshape(len(array), -1).all(axis=1)
        need = f"classes from 0 to {len(target.classes) - 1}"
    elif isinstance(target, ClassTarget):
        is_valid, need = is_distribution(array), "probabilities that sum to 1"
    else:
        is_valid, need = is_zero_or_one(array), "only 0 and 1"
    if not is_valid.all():
        raise input_error(
            f"each row of {quoted(target.name)} must hold {need}, but row {is_valid.argmin()} "
            "does not",
            Place(file),
            help="correct it, or choose another `task`",
        )
    return np.ascontiguousarray(array, np.int32 if has_indices else np.float32)


def require_shape(shape: tuple[int, ...], target: Target, file: str) -> None:
    if shape != target.shape:
        raise input_error(
            f"a row of {quoted(target.name)} has shape {list(shape)} here, but had "
            f"{list(target.shape)} in training",
            Place(file),
        )


def _fitted_moments(cells: Cells) -> tuple[float, float]:
    """Standardised beside a wild value, the others would be too alike for any loss to learn."""
    numbers = _numbers(cells)
    mean, std = mean_and_std(numbers)
    usual = usual_moments(numbers) if isinstance(cells, list) else None
    if usual is None or usual[1] > CRUSHED * std:
        return mean, std
    return usual[0], max(usual[1], float(np.abs(numbers - usual[0]).max()) / LARGEST_SCORE)
