"""Finding the values that stand for "missing" in one column, such as `-999` among weights."""

import re
from collections.abc import Collection

import numpy as np

from netcli.encoders.amounts import MIN_WORD_FRACTION, count_words, is_placeholder
from netcli.encoders.codes import name_words
from netcli.encoders.spelling import TRUTHS, normalise, unquote
from netcli.readers.column import NA_MARKERS, SAMPLE_SIZE, Column, canonical

MIN_ROWS = 20
MIN_COUNT = 3
MAX_SENTINELS = 3  # at each end of a column
MAX_SCALE_POINTS = 12  # with no more values than this, a column may be an ordinal scale
NEIGHBOURS = 5
MIN_GAP = 5  # in the usual steps between the neighbours
MIN_SPIKE = 4  # times as common as any neighbour
LONG_TAIL = 6  # times its own range that a skewed column may reach, up to a true cap

_NINES = re.compile(r"-?9{2,}[78]?(\.9+)?|-(7{2,}|8{2,}|9[78]|32768|32767)")
_ROUND = re.compile(r"-([1789]|[1-9]00+)")
_SIGNED_NAME = re.compile(r"profit|return|change|diff|gain|loss|pnl|reward|payoff|delta|\bnet\b")
_REGIONS = {"EU", "EUR", "EMEA", "APAC", "APJ", "LATAM", "ASIA", "MEA", "ANZ", "SA", "EUW"}


def find_sentinels(column: Column) -> tuple[str, ...]:
    """Return the extreme numbers that look like markers, and stand apart from the other values."""
    numbers = column.numbers
    low, high = np.fmin.reduce(numbers, initial=np.inf), np.fmax.reduce(numbers, initial=-np.inf)
    if not _may_be_marker(low, column) and not _may_be_marker(high, column):
        return ()
    values, counts = np.unique(numbers[~np.isnan(numbers)], return_counts=True)
    if counts.sum() < MIN_ROWS:
        return ()
    # A loss of the whole stake is as round and as common as a marker.
    takes_round = not _SIGNED_NAME.search(name_words(column.name))
    sizes = range(min(MAX_SENTINELS, len(values) - 2), 0, -1)
    lowest = next((n for n in sizes if _are_low_markers(values, counts, n, takes_round)), 0)
    rest = values[lowest:], counts[lowest:]
    highest = next((n for n in sizes if _are_high_markers(*rest, n)), 0)
    return tuple(map(_spell, (*values[:lowest], *values[len(values) - highest :])))


def is_out_of_range(marker: str, column: Column) -> bool:
    """Whether a marker of the table's other columns cannot be one of this column's values."""
    numbers, value = column.with_missing([marker]).sample(10 * SAMPLE_SIZE).numbers, float(marker)
    if len(numbers := numbers[~np.isnan(numbers)]) < MIN_ROWS or abs(value) < 99:
        return False
    low, high = numbers.min(), numbers.max()
    if value < 0:
        return bool(low >= 0 or low - value > high - low)
    return bool(value - high > LONG_TAIL * (high - low))


def find_class_markers(column: Column) -> tuple[str, ...]:
    """Return the words such as `NA` and `?` in a target, except for those that are classes."""
    texts, codes = column.factorize()
    counts = dict(zip(texts, np.bincount(codes).tolist(), strict=True))
    suspects = [text for text in texts if text and is_placeholder(text)]
    classes = set(texts) - {"", *suspects}
    words = set(map(normalise, classes)) if suspects else set()
    if len(words) < 2:  # as in `fraud` and `-`
        return ()
    is_binary = words <= TRUTHS.keys()

    def is_marker(text: str) -> bool:
        if normalise(text) in NA_MARKERS:
            return is_binary or not _is_class(unquote(text), classes)
        # `Unknown` may be an answer, unless it is a rare one beside yes and no.
        is_error = text.startswith("#") and len(text) > 1
        return is_error or (is_binary and counts[text] < MIN_WORD_FRACTION * len(column))

    return tuple(sorted(filter(is_marker, suspects)))


def find_placeholders(column: Column) -> tuple[str, ...]:
    """Return the words such as `unknown` in a column of numbers."""
    return tuple(sorted(filter(is_placeholder, count_words(column))))


def _is_class(marker: str, classes: Collection[str]) -> bool:
    """Whether a word that often means "missing" is of a kind with the other classes."""
    if marker.lower() == "none":
        return True
    if marker == "NA":  # North America, or Namibia
        is_country = all(len(x) == 2 and x.isalpha() and x.isupper() for x in classes)
        return is_country or not _REGIONS.isdisjoint(map(str.upper, classes))
    if marker == "Na":  # sodium
        return all(len(x) <= 2 and x.istitle() for x in classes)
    return len(marker) == 1 and any(not any(map(str.isalnum, x)) for x in classes)


def _are_low_markers(values: np.ndarray, counts: np.ndarray, size: int, takes_round: bool) -> bool:
    markers, others, count = values[:size], values[size:], counts[:size].sum()
    if markers[-1] >= 0 or not all(map(_looks_like_marker, markers)):
        return False
    are_nines = all(_NINES.fullmatch(_spell(x)) for x in markers)
    if not are_nines and not takes_round:
        return False
    gap, is_varied = others[0] - markers[-1], len(others) > MAX_SCALE_POINTS
    is_far = gap > np.ptp(others)
    is_apart = gap >= MIN_GAP * np.diff(others[: NEIGHBOURS + 1]).mean()
    is_spike = is_varied and count >= MIN_SPIKE * counts[size : size + NEIGHBOURS].max()
    if are_nines:
        return bool(
            (is_far and is_apart)
            or (others[0] >= 0 and (is_varied or is_apart))
            or (count >= MIN_COUNT and is_apart)
        )
    if count < MIN_COUNT:
        return False
    if markers[-1] > -100:
        return bool(others[0] >= 0 and is_varied and (is_apart or is_spike))
    return bool((is_apart or is_spike) if others[0] >= 0 else (is_far and is_apart))


def _are_high_markers(values: np.ndarray, counts: np.ndarray, size: int) -> bool:
    markers, others = values[-size:], values[:-size]
    if len(others) < 2 or markers[0] < 0 or not all(map(_looks_like_marker, markers)):
        return False
    totals = np.cumsum(counts[:-size])
    quartile = others[totals.searchsorted(0.75 * totals[-1])]
    is_skewed = quartile - others[0] < np.ptp(others) / 4
    reach = np.ptp(others) * (LONG_TAIL if is_skewed else 1)
    is_apart = markers[0] - others[-1] > max(reach, others[-1] / 2)
    is_price = markers[0] % 1 and np.mean(np.round(others % 1, 2) == 0.99) > 0.5
    return bool(counts[-size:].sum() >= MIN_COUNT and is_apart and not is_price)


def _may_be_marker(value: float, column: Column) -> bool:
    """A sample's values near to it clear most columns, which then need no sorting."""
    if not _looks_like_marker(value):
        return False
    numbers = column.sample().numbers
    return all(map(_looks_like_marker, np.unique(numbers[abs(numbers - value) < abs(value) / 3])))


def _looks_like_marker(value: float) -> bool:
    return bool(_NINES.fullmatch(text := _spell(value)) or _ROUND.fullmatch(text))


def _spell(value: float) -> str:
    return canonical(repr(float(value)))
