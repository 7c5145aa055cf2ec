"""Telling copies of a row from rows that are equal by chance."""

from collections.abc import Callable, Iterable

import numpy as np

from netcli.data.hashing import mix_into

MIN_DISTINCT = 10  # fewer different rows cannot be split, and hold little to memorise
MAX_SAFE_REPEATS = 4  # a row, on average; up to this, holding equal rows out together costs little
MAX_COPIES = 10  # more repeats than this of every row are a design, not an accident
MIN_AGREEMENT = 0.9  # of the pairs of equal rows, in their target
# How many times as many equal pairs as independent columns would give, to be no coincidence.
MIN_EXCESS_IF_AGREED, MIN_EXCESS = 1.25, 20


def count_distinct(hashes: np.ndarray) -> int:
    return len(sorted_distinct(hashes))


def repeat_by_chance(
    hashes: np.ndarray, outcomes: Iterable[np.ndarray], chance_of_equal: Callable[[], float]
) -> bool:
    """Whether equal rows are coincidences, as among a few categories. New rows will be equal too.

    `chance_of_equal` gives the probability that two rows are equal, were the columns independent.
    """
    if (distinct := count_distinct(hashes)) == len(hashes):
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
    if 1 < np.gcd.reduce(agreeing) <= MAX_COPIES:  # the whole table, several times over
        return False
    # Copies agree in their target. So do coincidences in an easy task, but those may be legion.
    is_agreed = _pairs(agreeing) >= MIN_AGREEMENT * _pairs(sizes)
    is_suspect = is_agreed and len(hashes) <= 2 * MAX_COPIES * distinct
    excess = MIN_EXCESS_IF_AGREED if is_suspect else MIN_EXCESS
    return _pairs(sizes) <= excess * expected + 2 * expected * (expected < 10)


def repeated_fraction(hashes: np.ndarray) -> float:
    """Return the fraction of rows that equal another: the chance that a new row equals any."""
    return 1 - np.count_nonzero(np.unique(hashes, return_counts=True)[1] == 1) / len(hashes)


def chance_of_equal(keys: np.ndarray) -> float:
    """Return the probability that two rows have the same key."""
    return _pairs(np.unique(keys, return_counts=True)[1]) / _pairs(np.array([len(keys)]))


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
            return np.asarray((np.cumsum(labels == np.arange(len(labels))) - 1)[labels])


def _pairs(sizes: np.ndarray) -> float:
    return float(sizes @ (sizes - 1.0)) / 2


def sorted_distinct(hashes: np.ndarray) -> np.ndarray:
    ordered = np.sort(hashes)
    return np.append(ordered[:1], ordered[1:][ordered[1:] != ordered[:-1]])
