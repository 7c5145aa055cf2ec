"""Finding the columns that give a target away."""

import numpy as np

from netcli.encoders.columns.id import MIN_ROWS
from netcli.encoders.numeric import is_all_numbers
from netcli.readers.column import Column

FIRST_ROWS = 200
MAX_RESIDUAL = 1e-3  # of a copy that was rounded, in standard deviations


def is_copy(column: Column, target: Column) -> bool:
    """Whether `column` is `target` again: the same, renamed one to one, or rescaled."""
    # The first rows are cheap to read, and clear almost every column.
    start = _pairs(column.take(slice(FIRST_ROWS)), target.take(slice(FIRST_ROWS)))
    if not _is_one_to_one(*start) and not _is_rescaled(*start):
        return False
    ours, theirs = _pairs(column, target)
    if len(ours) < max(MIN_ROWS, len(column) / 2):
        return False
    # Any two columns whose values all differ are one to one.
    return _is_rescaled(ours, theirs) or (
        1 < len(np.unique(ours)) <= len(ours) / 2 and _is_one_to_one(ours, theirs)
    )


def comparable_values(column: Column) -> np.ndarray:
    """Return numbers that are equal where the cells are: their own, or else integer codes."""
    return column.numbers if is_all_numbers(column) else column.factorize()[1]


def _pairs(column: Column, target: Column) -> tuple[np.ndarray, np.ndarray]:
    """Return the values of the rows that have both."""
    is_filled = ~column.with_na_missing().missing & ~target.with_na_missing().missing
    return comparable_values(column)[is_filled], comparable_values(target)[is_filled]


def _is_rescaled(ours: np.ndarray, theirs: np.ndarray) -> bool:
    if not ours.dtype.kind == theirs.dtype.kind == "f" or len(ours) < 2:
        return False
    ours, theirs = ours - ours.mean(), theirs - theirs.mean()
    with np.errstate(all="ignore"):  # a constant has no correlation
        explained = (ours @ theirs / np.linalg.norm(ours) / np.linalg.norm(theirs)) ** 2
    return bool(1 - explained < MAX_RESIDUAL**2)


def _is_one_to_one(ours: np.ndarray, theirs: np.ndarray) -> bool:
    count = len(np.unique(ours))
    return count == len(np.unique(theirs)) and count == len(np.unique(ours + 1j * theirs))
