"""Telling copies of a row from rows that are equal by chance."""

from collections.abc import Callable, Iterable

import numpy as np

from netcli.data.hashing import mix_into

MIN_DISTINCT = 10  # fewer different rows cannot be split, and hold little to memorise
MAX_SAFE_REPEATS = 4  # a row, on average; up to this, holding equal rows out together costs little
FEW_COPIES, MAX_COPIES = 15, 50  # of each row; more are a design or a small lookup table
MAX_GROUP_FRACTION = 0.05  # of the rows; a larger group would be most of a held-out split
MIN_AGREEMENT = 0.9  # of the pairs of equal rows, in their target
# How many times as many equal pairs as independent columns would give, to be no coincidence.
# Columns that are correlated give many times as many.
MIN_EXCESS_IF_SUSPECT, MIN_EXCESS_IF_AGREED, MIN_EXCESS = 1.25, 100, 10_000


def count_distinct(hashes: np.ndarray) -> int:
    return len(sorted_distinct(hashes))


def repeat_by_chance(
    hashes: np.ndarray,
    distinct: int,
    outcomes: Iterable[np.ndarray],
    chance_of_equal: Callable[[], float],
) -> bool:
    """Whether equal rows are coincidences, as among a few categories. New rows will be equal too.

    `distinct` counts the different hashes. `chance_of_equal` gives the probability that two rows
    are equal, were the columns independent.
    """
    if distinct == len(hashes):
        return False
    if distinct < MIN_DISTINCT and distinct * MAX_SAFE_REPEATS <= len(hashes):
        return True
    expected = chance_of_equal() * _pairs(np.array([len(hashes)]))
    if MIN_EXCESS * expected < len(hashes) - distinct:  # as in most tables
        return False
    with_targets = hashes.copy()
    for outcome in outcomes:
        mix_into(with_targets, outcome.astype(np.float64).view(np.uint64))
    sizes, agreeing = (np.unique(x, return_counts=True)[1] for x in (hashes, with_targets))
    if 1 < np.gcd.reduce(agreeing) <= FEW_COPIES:  # the whole table, several times over
        return False
    # Copies agree in their target, and in a table that was copied no row is left alone.
    is_agreed = _pairs(agreeing) >= MIN_AGREEMENT * _pairs(sizes)
    none_alone, repeats = bool(agreeing.min() > 1), len(hashes) / distinct
    if is_agreed:
        is_suspect = (
            repeats <= MAX_COPIES if none_alone else MAX_SAFE_REPEATS <= repeats <= FEW_COPIES
        )
    else:
        is_suspect = none_alone and repeats <= FEW_COPIES
    excess = MIN_EXCESS_IF_AGREED if is_agreed else MIN_EXCESS
    return _pairs(sizes) <= (MIN_EXCESS_IF_SUSPECT if is_suspect else excess) * expected


def repeated_fraction(hashes: np.ndarray) -> float:
    """Return the fraction of rows that equal another: the chance that a new row equals any."""
    return 1 - np.count_nonzero(np.unique(hashes, return_counts=True)[1] == 1) / len(hashes)


def chance_of_equal(keys: np.ndarray) -> float:
    """Return the probability that two rows have the same key."""
    return _pairs(np.unique(keys, return_counts=True)[1]) / _pairs(np.array([len(keys)]))


def number_copies(hashes: np.ndarray) -> np.ndarray:
    """Number the different hashes in order of their first rows. Most rows have no copy."""
    ordered, firsts = np.sort(hashes), np.arange(len(hashes))
    rows = np.flatnonzero(is_among(hashes, ordered[1:][ordered[1:] == ordered[:-1]]))
    _, starts, codes = np.unique(hashes[rows], return_index=True, return_inverse=True)
    firsts[rows] = rows[starts][codes]
    return _numbered(firsts)


def is_among(keys: np.ndarray, ordered: np.ndarray) -> np.ndarray:
    if not len(ordered):
        return np.zeros(len(keys), bool)
    return np.asarray(ordered.take(ordered.searchsorted(keys), mode="clip") == keys)


def with_copies(groups: np.ndarray, copies: np.ndarray | None) -> np.ndarray:
    """Join the groups that share a copy, unless that would chain very many of them into one."""
    if copies is None:
        return groups
    joined = connected_groups(groups, copies)
    limit = max(MAX_GROUP_FRACTION * len(groups), 3 * int(np.bincount(groups).max()))
    return joined if np.bincount(joined).max() <= limit else groups


def connected_groups(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Number the groups in order of their first rows. Rows that share either code are in one."""
    labels = np.arange(len(first))
    while True:
        before = labels
        for codes in (first, second):
            lowest = np.full(codes.max() + 1, len(labels))
            np.minimum.at(lowest, codes, labels)
            labels = lowest[codes]
        if np.array_equal(labels := labels[labels], before):
            return _numbered(labels)


def _numbered(firsts: np.ndarray) -> np.ndarray:
    """Number the groups from 0, given the first row of each row's group."""
    return np.asarray((np.cumsum(firsts == np.arange(len(firsts))) - 1)[firsts])


def _pairs(sizes: np.ndarray) -> float:
    return float(sizes @ (sizes - 1.0)) / 2


def sorted_distinct(hashes: np.ndarray) -> np.ndarray:
    """Like `np.unique`, whose hash table is many times slower on a million integers."""
    ordered = np.sort(hashes)
    return np.append(ordered[:1], ordered[1:][ordered[1:] != ordered[:-1]])
