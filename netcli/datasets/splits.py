"""Dealing a source's rows into training, validation and test."""

from collections.abc import Sequence

import numpy as np

from netcli.datasets.encoding import ClassTarget, Target
from netcli.datasets.reading.rows import Rows
from netcli.datasets.reading.times import read_times
from netcli.datasets.series import key_numbers, series_numbers
from netcli.datasets.targets import encode_target
from netcli.spec.data import DataSpec

SPLIT_STREAM = 100


def deal(rows: Rows, targets: Sequence[Target], data: DataSpec, seed: int) -> dict[str, np.ndarray]:
    """The row indices of each split that has any."""
    fractions = fractions_of(data)
    if "group" in rows.keys:
        parts = split_by_group(key_numbers(rows.keys["group"], "group"), fractions, seed)
    elif is_by_time(rows, data):
        parts = split_by_time(_moments(rows), fractions)
    else:
        parts = split_rows(_strata(rows, targets), fractions, data.split != "random", seed)
    return {name: part for name, part in parts.items() if len(part)}


def is_by_time(rows: Rows, data: DataSpec) -> bool:
    return "time" in rows.keys or data.split == "time" or data.window is not None


def fractions_of(data: DataSpec) -> dict[str, float]:
    """Test is dealt first, so that changing `validation` leaves the test rows as they are."""
    shares = reversed(data.shares.items())
    return {name: share for name, share in shares if isinstance(share, float)}


def split_by_time(moments: np.ndarray, fractions: dict[str, float]) -> dict[str, np.ndarray]:
    """The latest rows for each of `fractions`, in turn. Rows of one moment stay together."""
    ordered = np.sort(moments)
    is_left = np.ones(len(moments), dtype=bool)
    splits = {}
    for name, fraction in fractions.items():
        is_taken = np.zeros_like(is_left)
        if wanted := round(fraction * len(moments)):
            first = ordered[max(int(is_left.sum()) - wanted, 0)]
            is_taken = is_left & (moments >= first) & (moments > ordered[0])
        splits[name] = np.flatnonzero(is_taken)
        is_left &= ~is_taken
    return {"train": np.flatnonzero(is_left), **splits}


def split_by_group(
    groups: np.ndarray, fractions: dict[str, float], seed: int
) -> dict[str, np.ndarray]:
    """Whole groups, as near to each of `fractions` as they allow. `train` keeps at least one."""
    sizes = np.bincount(groups)
    queue = _shuffled(len(sizes), seed)
    splits = {}
    for name, fraction in fractions.items():
        misses = np.abs(np.cumsum(sizes[queue[:-1]]) - fraction * len(groups))
        taken, queue = np.split(queue, [misses.argmin() + 1 if fraction and len(misses) else 0])
        splits[name] = np.flatnonzero(np.isin(groups, taken))
    return {"train": np.flatnonzero(np.isin(groups, queue)), **splits}


def split_rows(
    classes: np.ndarray, fractions: dict[str, float], stratified: bool, seed: int
) -> dict[str, np.ndarray]:
    """Shuffled row indices for each of `fractions`, in turn, and the rest under `train`.

    `classes` numbers each row's class. Every class keeps a row in `train`.
    """
    count = len(classes)
    shuffled = _shuffled(count, seed)
    classes = classes[shuffled]

    sizes = np.bincount(classes)
    ranks = np.empty(count)
    ranks[np.argsort(classes, kind="stable")] = np.arange(count)
    ranks -= (np.cumsum(sizes) - sizes)[classes]  # each row's turn within its class
    # Spacing each class evenly over 0..1 gives any stretch of the queue the classes' proportions.
    turns = (ranks + 0.5) / sizes[classes] if stratified else np.zeros(count)
    spare = np.flatnonzero(ranks < sizes[classes] - 1)
    queue = spare[np.argsort(turns[spare], kind="stable")]

    splits = {}
    is_training = np.ones(count, dtype=bool)
    for name, fraction in fractions.items():
        taken, queue = np.split(queue, [round(fraction * count)])
        splits[name] = shuffled[np.sort(taken)]
        is_training[taken] = False
    return {"train": shuffled[is_training], **splits}


def _shuffled(count: int, seed: int) -> np.ndarray:
    # NumPy keeps a generator's raw bits the same across releases, but not its `permutation`.
    bits = np.random.default_rng([seed, SPLIT_STREAM]).bit_generator.random_raw(count)
    return np.argsort(bits, kind="stable")


def _strata(rows: Rows, targets: Sequence[Target]) -> np.ndarray:
    """Each row's class under the first target that has classes."""
    for target in targets:
        if isinstance(target, ClassTarget):
            values = encode_target(rows.targets[target.name], target, rows.file)
            return values.argmax(axis=1) if target.dense else values
    return np.zeros(len(rows), dtype=int)


def _moments(rows: Rows) -> np.ndarray:
    """Each row's time; with no column for that, how far through its series it stands."""
    if "time" in rows.keys:
        return read_times(rows.keys["time"])
    series = series_numbers(rows)
    sizes = np.bincount(series)
    ranks = np.arange(len(rows)) - (np.cumsum(sizes) - sizes)[series]
    return np.asarray((ranks + 0.5) / sizes[series])
