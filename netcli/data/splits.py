"""Splitting a source's rows into training, validation and test."""

from collections.abc import Mapping, Sequence

import numpy as np

from netcli.data.copies import MAX_GROUP_FRACTION
from netcli.data.grid import row_ticks
from netcli.data.rows import Rows
from netcli.data.series import key_codes, series_codes
from netcli.data.split_record import Parts
from netcli.data.times import read_times
from netcli.encoders import Target
from netcli.errors import Place, input_error
from netcli.spec.data import DataSpec, Fold

SPLIT_STREAM = 100

Fractions = Mapping[str, float | Fold]  # a fold comes last, and is of the rows that are left


def split_source(
    rows: Rows, targets: Sequence[Target], data: DataSpec, seed: int, is_ordered: bool
) -> Parts:
    """Return the rows of each split that has any. If `is_ordered`, the last rows are the latest."""
    fractions = fractions_of(data)
    if "group" in rows.keys:
        parts = split_by_group(key_codes(rows.keys["group"], "group"), fractions, seed)
    elif is_ordered or is_by_time(rows, data):
        parts = split_by_time(row_moments(rows), fractions)
    else:
        parts = split_rows(class_strata(rows, targets), fractions, data.split != "random", seed)
    return {name: part for name, part in parts.items() if len(part)}


def is_by_time(rows: Rows, data: DataSpec) -> bool:
    return "time" in rows.keys or data.split == "time" or data.window is not None


def fractions_of(data: DataSpec) -> Fractions:
    """Test is taken first, so that changing `validation` leaves the test rows as they are."""
    holdouts = reversed(data.holdouts.items())
    return {name: size for name, size in holdouts if isinstance(size, float | Fold)}


def split_by_time(moments: np.ndarray, fractions: Fractions) -> Parts:
    """Take the latest rows for each of `fractions`, in turn. Rows of one moment stay together."""
    ordered = np.sort(moments)
    is_left = np.ones(len(moments), dtype=bool)
    splits = {}
    for name, fraction in fractions.items():
        is_taken = np.zeros_like(is_left)
        if isinstance(fraction, Fold):
            # Forward chaining: one block more than there are folds, since the first only trains.
            left = np.append(ordered[: is_left.sum()], np.inf)
            ends = (len(left) - 1) * (fraction.fold + np.arange(2)) // (fraction.of + 1)
            first, beyond = left[ends]
            is_left &= moments < beyond
            is_taken = is_left & (moments >= first)
        elif wanted := round(fraction * len(moments)):
            first = ordered[max(int(is_left.sum()) - wanted, 0)]
            is_taken = is_left & (moments >= first) & (moments > ordered[0])
        splits[name] = np.flatnonzero(is_taken)
        is_left &= ~is_taken
    return {"train": np.flatnonzero(is_left), **splits}


def split_by_group(groups: np.ndarray, fractions: Fractions, seed: int) -> Parts:
    """Take whole groups, as near to each fraction as they allow. `train` keeps at least one."""
    sizes = np.bincount(groups)
    queue = _shuffled(len(sizes), seed)
    splits = {}
    for name, fraction in fractions.items():
        if isinstance(fraction, Fold):
            queue = queue[np.argsort(-sizes[queue], kind="stable")]
            # The folds take turns there and back, so that none always gets the largest.
            rounds, seats = np.divmod(np.arange(len(queue)), fraction.of)
            is_taken = np.where(rounds % 2, fraction.of - seats, seats + 1) == fraction.fold
            taken, queue = queue[is_taken], queue[~is_taken]
        else:
            taken, queue = np.split(queue, [_nearest(sizes[queue[:-1]], fraction * len(groups))])
        splits[name] = np.flatnonzero(np.isin(groups, taken))
    return {"train": np.flatnonzero(np.isin(groups, queue)), **splits}


def split_rows(
    classes: np.ndarray,
    fractions: Fractions,
    stratified: bool,
    seed: int,
    counts: np.ndarray | None = None,
) -> Parts:
    """Take shuffled rows for each of `fractions`, in turn, and the rest under `train`.

    `classes` numbers each row's class. Every class keeps a row in `train`, unless its only
    one falls in the fold. With `counts`, each row stands for a group of so many.
    """
    count = len(classes)
    shuffled = _shuffled(count, seed)
    # NumPy sorts 16 bits in linear time.
    classes = classes[shuffled].astype(np.uint16 if classes.max() < 2**16 else np.intp)

    sizes = np.bincount(classes)
    ranks = np.empty(count)
    ranks[np.argsort(classes, kind="stable")] = np.arange(count)
    ranks -= (np.cumsum(sizes) - sizes)[classes]  # each row's turn within its class
    # Spacing each class evenly over 0..1 gives any stretch of the queue the classes' proportions.
    turns = (ranks + 0.5) / sizes[classes] if stratified else np.zeros(count)
    spare = np.flatnonzero(ranks < sizes[classes] - 1)
    if counts is not None:  # a giant would be most of a held-out split
        counts = counts[shuffled]
        spare = spare[counts[spare] <= max(MAX_GROUP_FRACTION * counts.sum(), 3 * counts.mean())]
    queue = spare[np.argsort(turns[spare], kind="stable")]

    splits = {}
    is_training = np.ones(count, dtype=bool)
    for name, fraction in fractions.items():
        if isinstance(fraction, Fold):
            left = np.flatnonzero(is_training)
            left = left[np.argsort(classes[left], kind="stable")] if stratified else left
            taken = left[fraction.fold - 1 :: fraction.of]
        elif counts is None:
            taken, queue = np.split(queue, [round(fraction * count)])
        else:
            taken, queue = np.split(queue, [_nearest(counts[queue], fraction * counts.sum())])
        splits[name] = shuffled[np.sort(taken)]
        is_training[taken] = False
    return {"train": shuffled[is_training], **splits}


def require_enough(
    rows: Rows, parts: Parts, by_time: bool, fold: Fold, groups: np.ndarray | None
) -> None:
    """Every fold needs rows, so that a run of them all does not fail at the last."""
    train, validation = (parts.get(name, np.zeros(0, np.intp)) for name in ("train", "validation"))
    units, count = "rows", len(train) + len(validation)
    if groups is not None:
        units, count = "groups", len(np.unique(groups[np.append(train, validation)]))
    elif by_time:
        units, count = "times", fold.of
    if count < fold.of or not len(train) or not len(validation):
        raise input_error(
            f"there are too few different {units} for {fold.of:,} folds",
            Place(rows.file),
            help="use fewer folds",
        )


def _nearest(sizes: np.ndarray, wanted: float) -> int:
    """Return how many of the first groups come nearest to `wanted` rows: at least one, if any."""
    return int(np.abs(np.cumsum(sizes) - wanted).argmin()) + 1 if wanted and len(sizes) else 0


def _shuffled(count: int, seed: int) -> np.ndarray:
    # NumPy keeps a generator's raw bits the same across releases, but not its `permutation`.
    bits = np.random.default_rng([seed, SPLIT_STREAM]).bit_generator.random_raw(count)
    order = np.argsort(bits)  # the faster sort gives the same order, unless two values are equal
    return order if np.diff(bits[order]).all() else np.argsort(bits, kind="stable")


def class_strata(rows: Rows, targets: Sequence[Target]) -> np.ndarray:
    """Return each row's class under the first target that gives a row one."""
    for target in targets:
        if (strata := target.strata(rows.targets[target.name], rows.file)) is not None:
            return strata
    return np.zeros(len(rows), dtype=int)


def row_moments(rows: Rows) -> np.ndarray:
    """Return each row's time; with no column for that, how far through its series it stands.

    A forecast counts back from each series' own end, so that every series is held out alike.
    """
    if rows.clock:
        series, ticks = series_codes(rows), row_ticks(rows)
        return np.asarray(ticks - ticks[series.searchsorted(series, "right") - 1], float)
    if "time" in rows.keys:
        return read_times(rows.keys["time"], rows.time_format)
    series = series_codes(rows)
    sizes = np.bincount(series)
    ranks = np.arange(len(rows)) - (np.cumsum(sizes) - sizes)[series]
    return np.asarray((ranks + 0.5) / sizes[series])
