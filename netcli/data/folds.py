"""Dividing encoded rows into an ensemble's folds."""

import numpy as np

from netcli.data.dataset import Dataset, Split
from netcli.data.preprocessor import Preprocessor
from netcli.data.splits import split_by_group, split_rows
from netcli.spec.data import Fold

MAX_STRATA = 1000


def assign_folds(split: Split, dataset: Dataset, folds: int, seed: int) -> np.ndarray:
    """Return each row's fold, from 0. With too few rows or groups, some folds are empty.

    Windows, texts and rows that are split by time resemble their neighbours, so their folds are
    unbroken stretches. Otherwise groups stay whole, and each class is spread evenly.
    """
    preprocessor = dataset.preprocessor
    if preprocessor.window or preprocessor.text:
        return np.asarray(np.argsort(np.argsort(split.positions)) * folds // len(split))
    order = np.argsort(split.positions)  # so that the folds do not depend on the rows' order
    rows, assigned = split.positions[order], np.zeros(len(split), np.intp)
    strata = _strata(split, preprocessor, rows)
    groups = np.unique(split.groups.at(rows), return_inverse=True)[1] if split.groups else None
    if groups is not None and not groups.any():  # a lone group can only be divided
        groups = None
    if groups is not None and dataset.record.is_by_time:  # they are periods, in order
        assigned[order] = groups * folds // (groups.max() + 1)
        return assigned
    is_mostly_single = groups is None or 2 * groups.max() >= len(rows)
    units = np.arange(len(rows)) if groups is None else groups
    firsts = np.unique(units, return_index=True)[1]
    for number in range(folds):
        fold = {"held": Fold(fold=number + 1, of=folds)}
        if is_mostly_single:
            held = np.isin(units, split_rows(strata[firsts], fold, True, seed)["held"])
        else:
            held = split_by_group(units, fold, seed)["held"]
        assigned[order[held]] = number
    return assigned


def _strata(split: Split, preprocessor: Preprocessor, rows: np.ndarray) -> np.ndarray:
    """Return each row's class under the first target, or the quantile of its number."""
    target = preprocessor.targets[0]
    values = split.targets[target.name].at(rows).reshape(len(rows), -1)
    if target.holds_indices:
        return np.asarray(values[:, 0])
    count = min(MAX_STRATA, len(rows) // 20 + 1)
    return np.asarray(np.argsort(np.argsort(values[:, 0], kind="stable")) * count // len(rows))
